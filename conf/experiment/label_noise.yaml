# @package _global_
# AdaBoost beside gradient boosting, with the same stumps, as more training labels are wrong.
defaults:
  - override /data: hastie
  - override /model: adaboost
  - override /validation: none

lesson: label_noise
model:
  algorithm: samme_r
  n_estimators: 400
  learning_rate: 0.5
  max_depth: 1
  # Like AdaBoost, gbm searches every row, column and threshold.
  subsample: 1.0
  max_features: 1.0
  random_thresholds: false
training:
  early_stopping: false
validation:
  metric: accuracy
  show_test: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: adaboost,gbm
      data.label_noise: 0,0.1,0.2,0.3
