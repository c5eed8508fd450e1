defaults:
  - fgbg
  - city

_target_: sceneviews.CrossedViews
