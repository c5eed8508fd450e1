# Average the probabilities of each view's classifier.
kind: Fusion
method: late
keep_original: false  # Give half the say to a classifier on the original features
