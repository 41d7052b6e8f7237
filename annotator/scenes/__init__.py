"""Generated images with exact labels, for the demo and for training."""
