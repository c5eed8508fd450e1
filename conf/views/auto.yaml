kind: AutomaticViews
