_target_: sceneviews.MLP
hidden: 256
steps: null  # By default 600, and fewer for rows wider than 256
learning_rate: 3.0e-3
dropout: 0.2
mixup: 0.5
balanced: true  # Every class weighs the same, however few its clips
