_target_: sceneviews.Clap
weights: null  # A folder with the files of laion/clap-htsat-fused. By default, downloaded on first use
precision: auto  # auto, bfloat16 or float32
