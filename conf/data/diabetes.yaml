# From scikit-learn: 442 patients' disease progression.
name: diabetes

seed: 0 # of the test split
test_size: 0.2 # the fraction of rows that is scored once, and chooses nothing
task: auto # or regression, classification
log: [] # the target or inputs to take logarithms of
clip: range # bound predictions beyond the training range; false lets them extrapolate
