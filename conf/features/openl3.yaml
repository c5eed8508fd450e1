_target_: sceneviews.OpenL3
weights: null  # A weight file or their folder. By default, downloaded on first use
input_repr: mel256  # mel256, mel128 or linear
content: music  # music or env
size: 6144  # 6144 or 512
hop: 0.1  # Seconds between windows
precision: auto  # auto, bfloat16 or float32
approximate: false  # With a longer hop, weight the windows so as to estimate the embedding of the 0.1 s hop
fused: true  # On a GPU, let cuDNN do each convolution, bias and ReLU in one pass
