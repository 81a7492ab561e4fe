# @package _global_
# sin(2.2 x) + 0.35 x, with noise of SD 0.22.
default_degree: 15
data:
  name: sine
  seed: 7
  n_train: 60
  n_test: 400
  task: auto # or regression, classification
  log: [] # the target or inputs to take logarithms of
  clip: range # bound predictions beyond the training range; false lets them extrapolate
