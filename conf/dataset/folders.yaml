# @package _global_
defaults:
  - override /features: clap

dataset:
  _target_: sceneviews.Folders
  root: null  # A folder of class folders, or of recordings with Audacity or Raven annotations
  layout: null  # Such as class/location. By default, [split/][city/]class
  segment: null  # Cut each recording or stretch into clips of so many seconds
  columns:
    label: null  # The column of Raven tables that holds the class, where it is not found by itself
