# Two interleaved half circles, with noise.
name: moons
seed: 42
n_train: 375
n_test: 125
label_noise: 0.0 # the probability that a training row has the wrong class
task: auto # or regression, classification
log: [] # the target or inputs to take logarithms of
clip: range # bound predictions beyond the training range; false lets them extrapolate
