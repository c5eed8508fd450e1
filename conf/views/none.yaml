_target_: sceneviews.SingleView
