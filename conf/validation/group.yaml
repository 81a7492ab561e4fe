# Folds that keep each group, such as a customer, on one side.
name: group

column: "" # of the groups; required
folds: 5
repeats: 1 # each time shuffled anew
seed: 0
metric: auto # the score that chooses: rmse for numbers, log_loss for classes
rule: min # or 1se: the simplest model within one standard error of the best
coverage: 0.9 # of the prediction intervals
refit: auto # after the test, refit the saved model to all rows; auto does so under time
bootstrap: 0 # resamples, over which each term of a lasso gets a selection frequency
nested: false # also score the whole choice on outer folds
learning_curve: false # also score against the number of rows
show_test: false # also score the test rows along the path; they choose nothing
