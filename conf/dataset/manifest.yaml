# @package _global_
defaults:
  - override /features: clap

dataset:
  _target_: sceneviews.Manifest
  path: null  # A table, an Audacity label file or a Raven selection table
  root: null  # Where the file names start from. By default, the folder of the table
  segment: null  # Cut each row into clips of so many seconds
  columns:  # Your names for these, where they are not found by themselves. `none` ignores a column.
    filename: null
    label: null
    split: null
    fold: null
    start: null
    end: null
    location: null
    city: null
    device: null
