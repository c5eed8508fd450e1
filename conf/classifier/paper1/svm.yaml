defaults:
  - /classifier/svm@_here_

C: 0.01
relative_c: 1.0
balanced: false
