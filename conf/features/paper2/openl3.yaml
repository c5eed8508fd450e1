defaults:
  - /features/openl3@_here_

size: 512
