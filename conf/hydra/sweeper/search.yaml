# An Optuna search for the best validation accuracy, over ranges such as "model.dropout=interval(0,0.5)".
defaults:
  - optuna

direction: maximize
n_trials: 20
n_jobs: 1  # Trials proposed at once. Raise it with a launcher that runs jobs side by side
max_failure_rate: 1.0  # A failed trial does not end the search
sampler:
  seed: 0  # The same command then proposes the same trials, and finds the finished ones
