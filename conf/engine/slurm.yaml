# @package _global_
# One Slurm job array, through submitit. Add hydra.launcher.partition=NAME and the like.
# hydra/launcher=submitit_local runs the same jobs on this machine, all at once.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  mode: MULTIRUN
  launcher:
    name: fitpath # as squeue shows it
    timeout_min: 60 # for each job
    cpus_per_task: 1 # also the job's thread count
    mem_gb: 4 # for each job; a fit that would exceed it is refused
    stderr_to_stdout: true # one log file for each job
  job:
    env_set: # a node that does not pin its jobs would give each a thread for every core
      OMP_NUM_THREADS: ${hydra.launcher.cpus_per_task}
      NUMBA_NUM_THREADS: ${hydra.launcher.cpus_per_task}
