defaults:
  - mlp

_target_: sceneviews.Blend
penalty: 1.0e-3  # Of the logistic regression
