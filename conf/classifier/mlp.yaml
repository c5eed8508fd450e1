_target_: sceneviews.MLP
hidden: 256
steps: 600
learning_rate: 3.0e-3
dropout: 0.2
mixup: 0.5
