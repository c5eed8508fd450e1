# Concatenate the views.
_target_: sceneviews.Fusion
method: early
keep_original: false  # Give half the say to a classifier on the original features
