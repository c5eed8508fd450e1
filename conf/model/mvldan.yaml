defaults:
  - _deep

_target_: sceneviews.MvLDAN
n_components: null  # By default, one fewer than the classes, and at most 96
width: null  # By default, five more than the classes, and at most 96
cross_weight: 1.0e-4
ridge: 1.0
margin: null  # A number gives Eq. 17's threshold, and null its smooth form
repair: false  # Pair the rows of a class afresh in every epoch
