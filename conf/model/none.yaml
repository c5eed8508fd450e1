_target_: sceneviews.NoModel
