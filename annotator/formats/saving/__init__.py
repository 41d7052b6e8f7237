"""From a data set to files: in the format that was read, or in another."""
