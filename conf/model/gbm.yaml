# Gradient boosting: small trees, each fitted to the gradient of the loss that the earlier ones left.
_target_: fitpath.trainers.gbm.GBMTrainer
name: gbm

n_estimators: auto # the maximum number of rounds: 1000; down to 100 for many classes or no validation
learning_rate: auto # multiplies each tree; auto rises from 0.05 to 0.2, and is higher for many classes
max_depth: auto # of a tree; auto sets no limit
max_leaf_nodes: auto # of a tree: from 12 to 64, by the number of rows
min_samples_leaf: auto # the fewest rows in a leaf: 5, or 2 under 2,000 rows
l2_regularization: 3.0 # shrinks each leaf's value towards 0
max_features: auto # the fraction of the columns that each tree may use: 0.7, or 1 under 2,000 rows
subsample: 0.8 # the fraction of the rows that each tree is fitted to
random_thresholds: auto # each split tries one random threshold of each column: true under 2,000 rows
objective: squared # or poisson for counts, gamma for amounts, tweedie for costs with zeros, huber
power: 1.5 # of tweedie, from 1 (poisson) to 2 (gamma)
delta: auto # of huber: the error above which the loss is linear
monotone: {} # the direction of chosen columns' effects, as in {area: 1, age: -1}
class_weight: null # balanced, or a weight for each class such as {"Yes": 5}
threshold: 0.5 # for two classes: a probability, f1, accuracy, balanced_accuracy, or 10%
costs: {} # choose the threshold of least cost, as in {false_negative: 10, false_positive: 1}
