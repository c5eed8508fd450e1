"""Data set readers, splits and the check before the slow work."""
