service: wandb
project: sceneviews
entity: null
offline: false
