kind: Scaling
unit: none
root: false
