"""What a review leaves on disk: the edit log, the cache of findings, and the models."""
