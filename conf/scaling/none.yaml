_target_: sceneviews.Scaling
unit: none
root: false
