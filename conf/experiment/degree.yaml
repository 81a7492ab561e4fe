# @package _global_
# Training error falls with the degree; test error explodes.
defaults:
  - override /model: ols
  - override /training: exact
  - override /validation: none

lesson: degree
data:
  clip: false # show the polynomial as it is, beyond the training rows too
  n_train: 18
model:
  center: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.degree: 1,2,3,5,7,9,11,13,15,17
