# Two jobs at a time on this machine, sharing its cores.
defaults:
  - joblib

n_jobs: 2
