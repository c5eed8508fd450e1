kind: GroupViews
group: city
sharing: 0.5  # The share of a view's rows that comes from the other groups
