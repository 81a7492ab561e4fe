# Autograd on mini-batches. training.optimizer=sgd replaces Adam.
name: adam

lr: auto # 0.01, or 0.1 with one batch, in the unit of the weights
batch_size: 256
max_steps: 1000 # passes over the rows
early_stopping: true # with false, the last step or round is kept
patience: auto # steps to try past the best one; auto is ten times as far
seed: 0 # of mini-batches, initial weights and weak learners
device: cpu # or cuda, cuda:1
