# @package _global_
# Paper 1's system on dcase2017. The component count is capped at the rank of the class means.
defaults:
  - override /dataset: dcase2017
  - override /features: openl3
  - override /scaling: none
  - override /views: fgbg
  - override /model: paper1/mvldan
  - override /classifier: paper1/svm

views:
  foreground_components: 250
