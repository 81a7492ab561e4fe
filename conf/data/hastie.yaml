# Ten normal inputs; the class says whether they lie outside a sphere.
name: hastie
seed: 1
n_train: 2000
n_test: 10000
label_noise: 0.0 # the probability that a training row has the wrong class
task: auto # or regression, classification
log: [] # the target or inputs to take logarithms of
clip: range # bound predictions beyond the training range; false lets them extrapolate
