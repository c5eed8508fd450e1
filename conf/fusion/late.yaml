# Average the probabilities of each view's classifier.
_target_: sceneviews.Fusion
method: late
keep_original: false  # Average the result with that of a classifier on the original features
