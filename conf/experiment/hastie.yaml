# @package _global_
# Stumps barely better than chance add up to a strong model; SAMME.R halves SAMME's error.
defaults:
  - override /data: hastie
  - override /model: adaboost
  - override /validation: none

lesson: hastie
model:
  n_estimators: 400
training:
  early_stopping: false
validation:
  metric: accuracy
  show_test: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.algorithm: samme,samme_r
