# The target's mean, or the classes' frequencies: the score to beat.
_target_: fitpath.trainers.baseline.BaselineTrainer
name: baseline

class_weight: null # balanced, or a weight for each class such as {"Yes": 5}
threshold: 0.5 # for two classes: a probability, f1, accuracy, balanced_accuracy, or 10%
costs: {} # choose the threshold of least cost, as in {false_negative: 10, false_positive: 1}
objective: squared # or poisson for counts, gamma for amounts, tweedie for costs with zeros, huber
power: 1.5 # of tweedie, from 1 (poisson) to 2 (gamma)
delta: auto # of huber: the error above which the loss is linear
