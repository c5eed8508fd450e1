# @package _global_
# OpenL3's embedding estimated from a quarter of its windows, and stems from a sample of the training clips.
defaults:
  - override /features: openl3
  - override /views: fgbg

features:
  hop: 0.5
  approximate: true
views:
  stems_per_class: 128
