# Nothing for a single view, and MvLDAN for several.
_target_: sceneviews.AutomaticModel
