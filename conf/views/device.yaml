defaults:
  - city

group: device
