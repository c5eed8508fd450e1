# Average the probabilities of each view's classifier.
_target_: sceneviews.Fusion
method: late
keep_original: false  # Give half the say to a classifier on the original features
