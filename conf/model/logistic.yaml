# Logistic regression, for two or more classes.
_target_: fitpath.trainers.linear.LogisticTrainer
name: logistic

degree: ${default_degree} # of the polynomial in the numeric inputs
center: true # standardize the inputs before taking powers
interactions: true # all products of numbers; false for none; or pairs such as [[area, town]]
lam: auto # the penalty's strength: a number, a list to choose from, or auto
l1_ratio: 0.0 # 0 is ridge's penalty, and 1 the lasso's
class_weight: null # balanced, or a weight for each class such as {"Yes": 5}
threshold: 0.5 # for two classes: a probability, f1, accuracy, balanced_accuracy, or 10%
costs: {} # choose the threshold of least cost, as in {false_negative: 10, false_positive: 1}
penalty_factors: {} # multiply chosen columns' penalty; {dose: 0} leaves one unpenalized
monotone: {} # the direction of chosen columns' effects, as in {area: 1, age: -1}
