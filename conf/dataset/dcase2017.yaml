_target_: sceneviews.Dcase
year: 2017
root: data
download: false
folds: false  # Cross-validate on the development folds, not on the evaluation set
