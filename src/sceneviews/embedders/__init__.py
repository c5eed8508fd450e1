"""One vector for each clip."""
