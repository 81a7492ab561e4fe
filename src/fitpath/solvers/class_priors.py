"""Class priors: the baseline classifier, and the initial model of a logistic fit."""

import numpy as np

from fitpath.inference.arrays import Floats


def compute_class_totals(y: Floats, weight: Floats, class_count: int) -> Floats:
    """Return each class's total weight; an empty class gets half a row's, for a finite logit."""
    totals = np.bincount(y.astype(int), weight, class_count)
    return np.where(totals > 0, totals, weight.mean() / 2)


def compute_class_logits(y: Floats, weight: Floats, class_count: int) -> Floats:
    """Return the intercepts whose softmax is the priors: one for two classes, else one for each."""
    logs = np.log(compute_class_totals(y, weight, class_count))
    return np.diff(logs) if class_count == 2 else logs - logs.mean()
