defaults:
  - /model/mvldan@_here_

hidden: [512, 128]
width: 15
margin: 1.0
dropout: 0.0
scale_free: false
schedule: constant
learning_rate: 1.0e-3
min_steps: 0
optimizer: adam
weight_decay: 1.0e-4
batch_size: 500
epochs: 45
