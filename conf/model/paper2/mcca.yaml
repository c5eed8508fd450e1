defaults:
  - /model/mcca@_here_

n_components: 9
shrinkage: 0.5
scale_free: false
repair: false
