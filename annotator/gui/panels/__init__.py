"""The pages and docks beside the review loop. A launch imports none of them."""
