_target_: sceneviews.NuisanceViews
background_components: 1  # Removed to make the foreground view
foreground_components: 1  # Removed to make the background view
basis: class_means  # class_means or pca
stems_per_class: null  # Separate only so many training clips of each class
