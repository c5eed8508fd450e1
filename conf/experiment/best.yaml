# @package _global_
# The strongest recipe found, for data with or without groups.
defaults:
  - override /views: auto
  - override /model: mvldan
  - override /classifier: blend
  - override /fusion: mean

model:
  shared_layers: 2
fusion:
  keep_original: true
