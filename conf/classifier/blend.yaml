defaults:
  - mlp

kind: Blend
penalty: 3.0e-4  # Of the logistic regression
