kind: Litis
root: data
repeats: null  # Use only the first so many splits
