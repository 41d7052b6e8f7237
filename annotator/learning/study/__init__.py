"""The robustness study: the same training under different losses and different noise in the labels."""
