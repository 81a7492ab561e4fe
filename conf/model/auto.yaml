# A linear model, a spline model and boosted trees: the simplest that is as good, or their blend.
_target_: fitpath.trainers.auto.AutoTrainer
name: auto

objective: squared # or poisson for counts, gamma for amounts, tweedie for costs with zeros, huber
power: 1.5 # of tweedie, from 1 (poisson) to 2 (gamma)
delta: auto # of huber: the error above which the loss is linear
monotone: {} # the direction of chosen columns' effects, as in {area: 1, age: -1}
class_weight: null # balanced, or a weight for each class such as {"Yes": 5}
threshold: 0.5 # for two classes: a probability, f1, accuracy, balanced_accuracy, or 10%
costs: {} # choose the threshold of least cost, as in {false_negative: 10, false_positive: 1}
