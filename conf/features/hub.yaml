_target_: sceneviews.Hub
name: MIT/ast-finetuned-audioset-10-10-0.4593  # An AST, CLAP or Whisper model, on the hub or in a folder
layer: null  # By default, the last, or for Whisper the middle one
precision: auto
windows: full  # A long clip's windows: full, of which the last overlaps, or equal, which do not overlap
