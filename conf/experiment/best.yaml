# @package _global_
# The strongest recipe found on validation data, for data with or without groups.
defaults:
  - override /views: auto
  - override /model: mvldan
  - override /classifier: blend
  - override /fusion: mean

model:
  shared_layers: 2
  ridge: 30.0
  epochs: 4
fusion:
  keep_original: true
