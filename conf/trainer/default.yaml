# How Lightning runs a deep model's fit. Add any other argument of its Trainer with a +, as in +trainer.max_steps=500.
devices: 1  # Processes, one a GPU, on each node
num_nodes: 1
checkpoint_seconds: 30  # A stopped fit resumes from the last epoch that was saved
max_epochs: null  # By default, model.epochs
precision: null  # Such as bf16-mixed. By default, as model.precision says
gradient_clip_val: null
fast_dev_run: null  # true runs one step of each fit, to try a setup
