defaults:
  - /classifier/knn@_here_

k: 1
metric: cosine
