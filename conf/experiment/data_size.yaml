# @package _global_
# More training rows reduce overfitting.
defaults:
  - override /model: ols
  - override /training: exact
  - override /validation: none

lesson: data_size
data:
  clip: false # show the polynomial as it is, beyond the training rows too
model:
  center: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.degree: 5,15
      data.n_train: 18,30,60,120,400,2000
