# @package _global_
# Thirty decision stumps approximate a curved boundary.
defaults:
  - override /data: moons
  - override /model: adaboost
  - override /validation: none

lesson: boosted_stumps
model:
  n_estimators: 30
  learning_rate: 0.5
training:
  early_stopping: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.algorithm: samme,samme_r
