# Average the views.
_target_: sceneviews.Fusion
method: mean
keep_original: false  # Give half the say to a classifier on the original features
