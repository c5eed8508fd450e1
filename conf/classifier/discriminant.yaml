_target_: sceneviews.Discriminant
shrinkage: [0.1, 0.3, 0.7]  # 1 compares clips with the class means as they are
