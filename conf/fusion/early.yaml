# Concatenate the views.
kind: Fusion
method: early
keep_original: false  # Give half the say to a classifier on the original features
