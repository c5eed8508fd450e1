"""Classifiers whose fitted state is plain tensors, and the fusion of views."""
