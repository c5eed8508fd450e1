kind: SoundNet
weights: null  # sound8.npy
