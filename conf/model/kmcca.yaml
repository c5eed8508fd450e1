defaults:
  - mcca

_target_: sceneviews.KMCCA
kernel: rbf  # linear, rbf or poly
gamma: 0.5
degree: 2
coef0: 1.0
rank: 512
