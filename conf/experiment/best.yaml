# @package _global_
# The default recipe: every view that the data allows, under two classifiers whose errors differ.
defaults:
  - override /views: auto
  - override /model: none
  - override /classifier: committee
  - override /classifier@baseline: svm

fall_back: true
splits:
  validation_clips: 500
