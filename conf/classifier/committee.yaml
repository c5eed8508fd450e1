defaults:
  - mlp

_target_: sceneviews.Committee
shrinkage: 0.1  # Of the discriminant
