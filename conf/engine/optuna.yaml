# @package _global_
# Optuna chooses the jobs, within ranges such as 'model.lam=tag(log,interval(1e-4,100))'.
defaults:
  - override /hydra/sweeper: optuna

hydra:
  mode: MULTIRUN
  sweeper:
    n_trials: 30 # including those of a search that is resumed
    n_jobs: 1 # trials proposed together; raise it under a launcher, as with engine=[optuna,joblib]
    sampler:
      seed: 0 # the same trials are proposed again, so a search resumes
