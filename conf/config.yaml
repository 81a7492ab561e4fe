# Each group's directory has one file for each option, with its keys and their defaults.
# `fitpath train --cfg job` prints the composed result.
defaults:
  - _self_
  - data: sine
  - model: ridge
  - model/learner: null
  - model/penalty: null
  - training: gd
  - training/optimizer: null
  - validation: kfold
  - experiment: null
  - engine: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none # it would print the overrides, credentials included

default_degree: 1 # model.degree, unless the model's file or an override sets it
model:
  degree: ${default_degree}

tracking:
  uri: "" # an MLflow store or server; empty: MLFLOW_TRACKING_URI, else ./mlflow.db
  experiment: "" # empty: MLflow's environment variables, else fitpath

sweep:
  n_jobs: 1 # worker processes; -1 for one on each core
  force: false # start a new sweep, instead of resuming the same one
  max_jobs: 10000 # a larger grid is refused

lesson: null # the table and figure that a teaching preset ends with

hydra:
  output_subdir: null # config.yaml is among the run's artifacts
