_target_: sceneviews.Litis
root: data
repeats: null  # Use only the first so many splits
