# @package _global_
# Seeded synthetic soundscapes.
defaults:
  - override /features: logmel

dataset:
  _target_: sceneviews.Demo
  locations: 6  # For each scene in each city
  clips: 3  # For each location
  seconds: 3.0
  audio_seed: 0
