# A smooth curve for each number, shrunken effects for categories, and screened pairs.
_target_: fitpath.trainers.spline.SplineTrainer
name: spline

interactions: true # pairs that validate better; false for none; or candidates such as [[area, town]]
objective: squared # or poisson for counts, gamma for amounts, tweedie for costs with zeros, huber
power: 1.5 # of tweedie, from 1 (poisson) to 2 (gamma)
delta: auto # of huber: the error above which the loss is linear
monotone: {} # the direction of chosen columns' effects, as in {area: 1, age: -1}
class_weight: null # balanced, or a weight for each class such as {"Yes": 5}
threshold: 0.5 # for two classes: a probability, f1, accuracy, balanced_accuracy, or 10%
costs: {} # choose the threshold of least cost, as in {false_negative: 10, false_positive: 1}
