# No validation: model.lam must be a number, and the last step is kept.
name: none

metric: auto # of the training curve
show_test: false # also score the test rows along the path
refit: auto # with true, refit the saved model to all rows after the test
bootstrap: 0 # resamples, over which each term of a lasso gets a selection frequency
