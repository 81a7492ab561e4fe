# Least squares. Only early stopping keeps it from overfitting.
_target_: fitpath.trainers.linear.OLSTrainer
name: ols

degree: ${default_degree} # of the polynomial in the numeric inputs
center: true # standardize the inputs before taking powers
interactions: true # all products of numbers; false for none; or pairs such as [[area, town]]
objective: squared # or poisson for counts, gamma for amounts, tweedie for costs with zeros, huber
power: 1.5 # of tweedie, from 1 (poisson) to 2 (gamma)
delta: auto # of huber: the error above which the loss is linear
monotone: {} # the direction of chosen columns' effects, as in {area: 1, age: -1}
