_target_: sceneviews.Embeddings
path: null  # An .npz file, or a table with numbered feature columns
columns:  # Your names for these, where they are not found by themselves. `none` ignores a column.
  filename: null
  label: null
  split: null
  fold: null
  location: null
  city: null
  device: null
