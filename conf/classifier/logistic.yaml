_target_: sceneviews.Logistic
penalty: [1.0e-3, 1.0e-4, 1.0e-5]  # On the squared weights, in units of the features' total variance
balanced: true  # Every class weighs the same, however few its clips
