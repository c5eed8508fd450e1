service: tensorboard
