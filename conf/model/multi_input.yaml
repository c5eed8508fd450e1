defaults:
  - _deep

kind: MultiInputNetwork
