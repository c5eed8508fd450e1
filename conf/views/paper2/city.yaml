defaults:
  - /views/city@_here_

sharing: 0.0
