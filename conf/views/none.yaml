kind: SingleView
