_target_: sceneviews.LogMel
bands: 48
