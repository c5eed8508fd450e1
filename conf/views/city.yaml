_target_: sceneviews.GroupViews
group: city
sharing: 0.5  # The share of a view's rows that comes from the other groups
restyle: 0  # Extra copies of each row, with the offsets and scales of other groups
