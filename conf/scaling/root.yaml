kind: Scaling
standardise: true
root: true  # First take the square root of features that are never negative
