defaults:
  - fgbg
  - city

kind: CrossedViews
