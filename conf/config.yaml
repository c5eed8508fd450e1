# A command that names no views, model or experiment gets experiment=best on top of this file.
defaults:
  - _self_
  - features: openl3
  - features@features2: null  # More embedders, as in features@features2=logmel
  - features@features3: null
  - dataset: demo
  - separation: rpca
  - scaling: range
  - views: fgbg
  - model: mvldan
  - classifier: svm
  - classifier@baseline: null  # The baseline's classifier. By default, the same one
  - fusion: early
  - trainer: default
  - callbacks: default
  - logger: csv
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
device: auto  # auto, cpu, cuda or cuda:N
output_dir: null  # By default, a new folder under outputs/
cache_dir: null  # By default, $SCENEVIEWS_CACHE or ~/.cache/sceneviews
overwrite: false
adapt: null  # A group, such as city, whose sites are each adapted to by their own unlabelled clips
usual_mix: false  # With adapt: every site has the classes in the training clips' shares, so adapt in full
fall_back: false  # Let validation choose between the system and its baseline
as_in_paper_2: false  # Train on Milan's unlisted clips and on the authors' mixup rows

audio:
  channel: null  # Counted from 0. By default, the mean of all channels
  seconds: null  # Use only the start of each recording
  skip_bad: false

splits:
  test_share: 0.2  # Only where the data has no split or folds
  validation_share: 0.2
  validation_rounds: 1
  validation_clips: 0  # Add rounds until about so many clips have been held out
  keep_together: auto  # A group, or none
  leave_out: null  # A group whose values each become the test set in turn
  seed: 0

hydra:  # A run makes its own log. "." leaves the choice of a folder to output_dir.
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: .
    subdir: .
