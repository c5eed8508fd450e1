# Concatenate the views.
_target_: sceneviews.Fusion
method: early
keep_original: false  # Average the result with that of a classifier on the original features
