defaults:
  - mlp

kind: Blend
relative_c: 10.0
