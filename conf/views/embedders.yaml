_target_: sceneviews.EmbedderViews
