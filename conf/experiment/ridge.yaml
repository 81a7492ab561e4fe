# @package _global_
# An L2 penalty reduces the overfitting of the polynomial of degree 15.
defaults:
  - override /model: ridge
  - override /training: exact
  - override /validation: none

lesson: ridge
data:
  clip: false # show the polynomial as it is, beyond the training rows too
  n_train: 18
model:
  center: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.lam: 0,1e-6,1e-4,1e-3,1e-2,0.1,1,3,10,100
