_target_: sceneviews.Scaling
unit: range  # range, deviation or none
root: true  # First take the square root of features that are never negative
