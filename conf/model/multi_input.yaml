defaults:
  - _deep

_target_: sceneviews.MultiInputNetwork
