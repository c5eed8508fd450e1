_target_: sceneviews.SoundNet
weights: null  # sound8.npy
