_target_: sceneviews.Folders
root: null
layout: null  # Such as class/location. By default, [split/][city/]class
