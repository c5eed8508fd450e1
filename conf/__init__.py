"""The Hydra config groups, shipped as `sceneviews.conf`."""
