# @package _global_
# The default recipe: every view that the data allows, under two classifiers whose errors differ.
defaults:
  - override /views: auto
  - override /model: auto
  - override /classifier: committee
  - override /classifier@baseline: svm
  - override /fusion: mean

fall_back: true
fusion:
  keep_original: auto
splits:
  validation_clips: 500
