kind: StemViews
