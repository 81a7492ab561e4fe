# @package _global_
# L2 shrinks, L1 zeroes; and plain proximal descent (ISTA) is slow to get there.
defaults:
  - override /validation: none

lesson: sparsity
data:
  clip: false # show the polynomial as it is, beyond the training rows too
  n_train: 18
model:
  center: false
training:
  momentum: false
  max_steps: 200000
  early_stopping: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ridge,lasso
      training: exact,gd
      model.lam: 0.01,0.1,1
