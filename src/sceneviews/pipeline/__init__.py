"""The chain from vectors to class probabilities."""
