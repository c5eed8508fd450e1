# The plain form, at the MATLAB code's tolerance.
defaults:
  - rpca

solver: svd
precision: float64
tolerance: 1.0e-7
