kind: Scaling
unit: deviation
root: false
