defaults:
  - _deep

_target_: sceneviews.DeepMCCA
n_components: null  # By default, one fewer than the classes, and at most 96
shrinkage: 0.1
objective: eigenvalues  # Or correlations, where shrinkage only picks the directions, as in paper 2
repair: true  # Pair the rows of a class afresh in every epoch
