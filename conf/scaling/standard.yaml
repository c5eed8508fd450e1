_target_: sceneviews.Scaling
unit: deviation
root: false
