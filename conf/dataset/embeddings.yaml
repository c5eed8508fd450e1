_target_: sceneviews.Embeddings
path: null  # An .npz file, or a table with numbered feature columns
features: null  # A table's feature columns, as in [centroid,mfcc*]. By default, the numbered ones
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
