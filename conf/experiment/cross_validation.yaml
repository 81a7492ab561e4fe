# @package _global_
# Cross-validation chooses lam more reliably with more rows.
defaults:
  - override /model: ridge
  - override /training: exact
  - override /validation: kfold

lesson: cross_validation
data:
  clip: false # show the polynomial as it is, beyond the training rows too
model:
  center: false
  lam: [1e-6, 1e-4, 1e-3, 1e-2, 0.1, 1, 10]
validation:
  folds: 6
  show_test: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data.n_train: 18,60
      data.seed: range(7,17) # one draw of the data proves little
