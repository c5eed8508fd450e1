# @package _global_
# Paper 2's dMCCA. Choose any DCASE 2018 or 2019 data set with dataset=.
defaults:
  - override /dataset: dcase2018
  - override /features: paper2/openl3
  - override /scaling: none
  - override /views: paper2/city
  - override /model: paper2/dmcca
  - override /classifier: knn

as_in_paper_2: true
