"""The mathematics of label noise: kernels, moments, ownership, weights and planted mistakes."""
