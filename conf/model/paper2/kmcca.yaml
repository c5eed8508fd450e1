defaults:
  - /model/kmcca@_here_

n_components: 9
kernel: linear
shrinkage: 0.95
scale_free: false
repair: false
