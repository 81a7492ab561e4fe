# @package _global_
# This machine's cores, through joblib, which divides the threads among its workers.
defaults:
  - override /hydra/launcher: joblib

hydra:
  mode: MULTIRUN
  launcher:
    n_jobs: -1 # worker processes; -1 for one on each core
    batch_size: 1 # jobs differ too much in duration to be batched
