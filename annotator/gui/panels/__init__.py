"""The pages and docks beside the review loop. Each is imported when it is first shown."""
