# Full-batch proximal gradient descent from zero weights.
name: gd

lr: auto # the step size; auto is 1 / the largest curvature
momentum: true # Nesterov's, with restarts
max_steps: 100000
early_stopping: true # with false, the last step or round is kept
patience: auto # steps to try past the best one; auto is ten times as far
seed: 0 # of mini-batches, initial weights and weak learners
device: cpu # or cuda, cuda:1
