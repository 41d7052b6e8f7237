"""From a folder to a data set: which files are labels, and which image each belongs to."""
