kind: Scaling
standardise: true
root: false
