_target_: sceneviews.Manifest
path: null
root: null  # Where the file names start from. By default, the folder of the table
columns:  # Your names for these, where they are not found by themselves. `none` ignores a column.
  filename: null
  label: null
  split: null
  fold: null
  location: null
  city: null
  device: null
