_target_: sceneviews.OpenL3
weights: null  # A weight file or their folder. By default, downloaded on first use
input_repr: mel256  # mel256, mel128 or linear
content: music  # music or env
size: 6144  # 6144 or 512
hop: 0.1  # Seconds between windows
precision: auto  # auto, bfloat16 or float32
