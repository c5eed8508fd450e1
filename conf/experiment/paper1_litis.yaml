# @package _global_
# Paper 1's system on litis. The component count is capped at the rank of the class means.
defaults:
  - override /dataset: litis
  - override /features: openl3
  - override /scaling: none
  - override /views: fgbg
  - override /model: paper1/mvldan
  - override /classifier: paper1/svm

views:
  foreground_components: 150
