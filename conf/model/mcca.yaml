_target_: sceneviews.MCCA
n_components: null  # By default, one fewer than the classes
shrinkage: [0.1, 0.3, 0.5]
scale_free: true
repair: true  # Average over every pairing of rows within a class
