# One view alone.
_target_: sceneviews.Fusion
method: view
view: 0  # Its name or number
keep_original: false  # Average the result with that of a classifier on the original features
