# @package _global_
# Gradient descent passes through good fits on its way to an overfitted one.
defaults:
  - override /model: ols
  - override /training: gd
  - override /validation: holdout

lesson: early_stopping
data:
  clip: false # show the polynomial as it is, beyond the training rows too
  n_train: 30
model:
  center: false
training:
  lr: 0.05
  momentum: false
  max_steps: 100000
  patience: 100000 # take every step, to show what comes after the best
validation:
  size: 10
  seed: 1
  show_test: true
