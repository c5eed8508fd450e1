kind: Scaling
standardise: false
root: false
