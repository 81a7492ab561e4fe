# @package _global_
# Five RBF support vector machines, each trained on reweighted rows.
defaults:
  - override /data: moons
  - override /model: adaboost
  - override /model/learner: svc
  - override /validation: none

lesson: boosted_svc
model:
  algorithm: samme
  n_estimators: 5
  learner:
    C: 0.2
    gamma: 0.6
training:
  early_stopping: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.learning_rate: 1,0.5
