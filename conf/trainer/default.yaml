devices: 1  # Processes, one a GPU, on each node
num_nodes: 1
checkpoint_seconds: 30
