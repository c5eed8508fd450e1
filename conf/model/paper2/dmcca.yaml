defaults:
  - /model/dmcca@_here_

hidden: [256, 128, 64, 32]
n_components: 9
activation: linear
shrinkage: 0.9
objective: correlations
repair: false
dropout: 0.0
scale_free: false
schedule: constant
learning_rate: 1.0e-3
min_steps: 0
optimizer: rmsprop
weight_decay: 1.0e-5
epochs: 100
patience: 10
