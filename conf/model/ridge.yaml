# Least squares + lam * |w|^2 / 2, which shrinks every weight.
_target_: fitpath.trainers.linear.RidgeTrainer
name: ridge

degree: ${default_degree} # of the polynomial in the numeric inputs
center: true # standardize the inputs before taking powers
interactions: true # all products of numbers; false for none; or pairs such as [[area, town]]
lam: auto # the penalty's strength: a number, a list to choose from, or auto
penalty_factors: {} # multiply chosen columns' penalty; {dose: 0} leaves one unpenalized
objective: squared # or poisson for counts, gamma for amounts, tweedie for costs with zeros, huber
power: 1.5 # of tweedie, from 1 (poisson) to 2 (gamma)
delta: auto # of huber: the error above which the loss is linear
monotone: {} # the direction of chosen columns' effects, as in {area: 1, age: -1}
