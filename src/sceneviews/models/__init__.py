"""Multi-view models: each learns one projection for each view, into a common space."""
