# Least squares + lam * |w|_1, which sets some weights to zero.
_target_: fitpath.trainers.linear.LassoTrainer
name: lasso

degree: ${default_degree} # of the polynomial in the numeric inputs
center: true # standardize the inputs before taking powers
interactions: true # all products of numbers; false for none; or pairs such as [[area, town]]
lam: auto # the penalty's strength: a number, a list to choose from, or auto
