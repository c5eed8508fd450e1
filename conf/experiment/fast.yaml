# @package _global_
# OpenL3 at a fifth of the windows, and stems from a sample of the training clips.
defaults:
  - override /features: openl3
  - override /views: fgbg

features:
  hop: 0.5
views:
  stems_per_class: 128
