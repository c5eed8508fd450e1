kind: NoModel
