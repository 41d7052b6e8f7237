"""Networks, losses, crop sampling, the training loop and tiled prediction."""
