defaults:
  - mlp

kind: Blend
penalty: 1.0e-4  # Of the logistic regression
