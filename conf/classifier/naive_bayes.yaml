_target_: sceneviews.NaiveBayes
