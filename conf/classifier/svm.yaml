_target_: sceneviews.SVM
kernel: linear  # linear or rbf
relative_c: [0.3, 3.0, 30.0]  # For the linear kernel, C is this over the features' total variance
C: null  # A number here replaces relative_c
gamma: 0.5  # Only for the rbf kernel
balanced: true  # Every class weighs the same, however few its clips
