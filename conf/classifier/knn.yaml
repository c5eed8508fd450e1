_target_: sceneviews.KNN
k: 5
metric: euclidean  # euclidean or cosine
