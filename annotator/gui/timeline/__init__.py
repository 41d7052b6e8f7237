"""Moving through consecutive frames, and seeing labels and findings along them."""
