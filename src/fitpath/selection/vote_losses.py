"""The log loss of SAMME after each round, at any temperature, in a time independent of the classes.

A round adds its vote to one logit of each row, so it changes one term of the softmax's denominator.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.compiled import compiled
from fitpath.selection.scoring import EvaluationSet
from fitpath.solvers.exponentials import exponentiate, sum_log_totals
from fitpath.solvers.trees.booster import RoundsPath

BATCH_ROWS = 1000


def create_vote_log_loss(rows: EvaluationSet, path: RoundsPath) -> Callable[[Floats], Floats]:
    """Return the models' mean log loss as a function of their inverse temperatures."""
    votes = path.booster.votes[: path.stop]
    batches, true_class_sums, total_weight = [], np.zeros(len(path)), 0.0
    for y, weight, features, _ in rows.iter_features(BATCH_ROWS):
        labels = path.ensemble.predict_each_learner(np.asarray(features), path.stop).astype(np.intp)
        initial, gaps = np.zeros((path.booster.classes, len(y))), np.empty((len(path), len(y)))
        _trace_votes(labels, votes, y.astype(np.intp), weight, initial, gaps, true_class_sums)
        batches.append((initial, gaps, weight))
        total_weight += weight.sum()

    @cache
    def compute_losses(factor: float) -> Floats:
        sums, fractions = -factor * true_class_sums, -np.expm1(-factor * votes[path.start :])
        for initial, gaps, weight in batches:
            sums += sum_log_totals(exponentiate(factor * initial), gaps, factor, fractions, weight)
        return sums / total_weight

    def select_losses(factors: Floats) -> Floats:
        by_model = np.broadcast_to(factors, len(path)).tolist()
        return np.array([compute_losses(factor)[model] for model, factor in enumerate(by_model)])

    return select_losses


@compiled()
def _trace_votes(
    labels: Ints,
    votes: Floats,
    y: Ints,
    weight: Floats,
    initial: Floats,
    gaps: Floats,
    true_class_sums: Floats,
) -> None:
    """Add `votes` (rounds,) to the logits of `labels` (rounds, rows).

    For each of the last len(gaps) rounds, `gaps` gets the voted logit less the previous largest,
    and `true_class_sums` the weighted logits of `y` less the largest. `initial` (classes, rows)
    gets the logits before those rounds, less their largest.
    """
    start, row_count = len(votes) - len(gaps), len(y)
    logits, largest = np.zeros((row_count, len(initial))), np.zeros(row_count)
    for index in range(len(votes)):
        if index == start:
            for label in range(len(initial)):
                for row in range(row_count):
                    initial[label, row] = logits[row, label] - largest[row]
        total = 0.0
        for row in range(row_count):
            logit = logits[row, labels[index, row]] + votes[index]
            logits[row, labels[index, row]] = logit
            if index >= start:
                gaps[index - start, row] = logit - largest[row]
            largest[row] = max(largest[row], logit)
            total += weight[row] * (logits[row, y[row]] - largest[row])
        if index >= start:
            true_class_sums[index - start] += total
