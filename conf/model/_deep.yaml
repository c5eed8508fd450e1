hidden: [256, 128]
activation: relu  # relu or linear
shared_layers: 0
dropout: 0.2  # Of the inputs
scale_free: true
optimizer: adamw  # adamw, adam or rmsprop
learning_rate: 2.0e-3
schedule: cosine  # cosine or constant
weight_decay: 1.0e-2
batch_size: 128  # Raised, if need be, to twice the width of the outputs
epochs: 10
min_steps: 300  # Epochs are lengthened on small data to reach this
patience: null  # Stop after so many epochs without a gain on validation data
precision: auto  # bfloat16 for wide inputs, where the hardware has it
classes_per_step: null  # By default all, up to 96; past that each step takes a random sample
views_per_step: null  # By default all, up to 12, and for MvLDAN up to 192 outputs in all
encoder:
  _target_: null  # Your own network for each view, such as my_module.MyEncoder
loss:
  _target_: null  # Your own loss, such as my_module.MyLoss
