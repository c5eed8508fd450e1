_target_: sceneviews.StemViews
