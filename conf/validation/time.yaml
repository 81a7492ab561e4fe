# Each fold trains on all earlier rows, and validates on the next period.
name: time

column: "" # of the times; by default, the file's order
folds: 5
gap: 0 # left out before each validation period and the test rows: days, the column's unit, or rows
metric: auto # the score that chooses: rmse for numbers, log_loss for classes
rule: min # or 1se: the simplest model within one standard error of the best
coverage: 0.9 # of the prediction intervals
refit: auto # after the test, refit the saved model to all rows; auto does so under time
bootstrap: 0 # resamples, over which each term of a lasso gets a selection frequency
nested: false # also score the whole choice on outer folds
learning_curve: false # also score against the number of rows
show_test: false # also score the test rows along the path; they choose nothing
