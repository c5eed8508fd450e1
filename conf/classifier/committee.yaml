defaults:
  - mlp

_target_: sceneviews.Committee
shrinkage: 0.3  # Of the discriminant
