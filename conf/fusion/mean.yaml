# Average the views.
_target_: sceneviews.Fusion
method: mean
keep_original: false  # Average the result with that of a classifier on the original features
