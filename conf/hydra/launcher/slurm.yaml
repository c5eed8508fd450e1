# One SLURM job for each job of the sweep. Set hydra.launcher.partition for your cluster.
defaults:
  - submitit_slurm

timeout_min: 240
nodes: ${trainer.num_nodes}
tasks_per_node: ${trainer.devices}
gpus_per_node: ${sceneviews.gpus:${device},${trainer.devices}}  # None with device=cpu
cpus_per_task: 8
mem_gb: 32
array_parallelism: 16
