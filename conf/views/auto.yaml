_target_: sceneviews.AutomaticViews
