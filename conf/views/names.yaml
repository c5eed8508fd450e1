defaults:
  - layers

class_names: true
