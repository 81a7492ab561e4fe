# @package _global_
# Ray: a new instance on this machine's loopback, or a running cluster. Ray needs Python 3.14.
defaults:
  - override /hydra/launcher: ray

hydra:
  mode: MULTIRUN
  launcher:
    ray:
      init:
        address: local # starts an instance; auto or HOST:PORT joins a running cluster
        include_dashboard: false
        logging_level: error
      remote:
        num_cpus: 1 # for each job
  job:
    env_set:
      RAY_USAGE_STATS_ENABLED: 0
      NUMBA_NUM_THREADS: ${hydra.launcher.ray.remote.num_cpus} # Ray sets OpenMP's itself
