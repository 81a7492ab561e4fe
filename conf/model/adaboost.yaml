# Weak learners, each fitted to rows that are reweighted by the earlier ones' errors.
_target_: fitpath.trainers.adaboost.AdaBoostTrainer
name: adaboost

algorithm: auto # samme or samme_r for classes, r2 for numbers
n_estimators: 400 # the maximum number of rounds
learning_rate: auto # multiplies each vote: 1 for classes, 0.5 for numbers
max_depth: auto # of the built-in trees; validation chooses, from 1 (3 for numbers) up to 12
loss: linear # of r2: linear, square or exponential
class_weight: null # balanced, or a weight for each class such as {"Yes": 5}
threshold: 0.5 # for two classes: a probability, f1, accuracy, balanced_accuracy, or 10%
costs: {} # choose the threshold of least cost, as in {false_negative: 10, false_positive: 1}
