"""Temperature scaling of a boosted classifier's logits.

Its votes grow without bound, so their plain softmax is overconfident, and log loss would stop it
long before its accuracy has peaked.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from fitpath.features.design import Design
from fitpath.inference.arrays import Floats, Ints
from fitpath.selection.metrics import Batch, Metric
from fitpath.selection.path_search import VAL
from fitpath.selection.scoring import MAX_CACHED_CELLS, EvaluationSet, Scorer, create_row_scorer
from fitpath.selection.vote_losses import create_vote_log_loss
from fitpath.solvers.exponentials import exponentiate
from fitpath.solvers.path import ModelPath
from fitpath.solvers.trees.booster import RoundsPath

MAX_HALVINGS = 12

type TemperedLoss = Callable[[Floats], Floats]  # each model's loss at its inverse temperature


def create_tempered_scorer(design: Design, row_sets: Sequence[Ints], metric: Metric) -> Scorer:
    """Return a scorer that gives each model the best temperature for the validation rows."""
    if metric.name != "log_loss" or not len(row_sets[VAL]):
        return create_row_scorer(design, row_sets, metric)
    sets = [EvaluationSet(design, rows, metric) for rows in row_sets]
    row_count = max(len(rows.rows) for rows in sets)

    def create_loss(rows: EvaluationSet, path: RoundsPath) -> TemperedLoss:
        if path.booster.use_probabilities:
            return _create_log_loss(rows.iter_outputs(path))
        return create_vote_log_loss(rows, path)

    def score_segment(path: RoundsPath) -> Floats:
        scores = np.full((len(sets), len(path)), np.nan)
        factors, scores[VAL] = _minimize_loss(create_loss(sets[VAL], path))
        for index, rows in enumerate(sets):
            if index != VAL and len(rows.rows):
                scores[index] = create_loss(rows, path)(factors)
        return scores

    def score(path: ModelPath) -> Floats:
        assert isinstance(path, RoundsPath)
        logit_count = path.booster.classes if path.booster.use_probabilities else 1
        size = max(16, MAX_CACHED_CELLS // (row_count * logit_count))
        starts = range(0, len(path), size)
        return np.hstack([score_segment(path[start : start + size]) for start in starts])

    return score


def fit_inverse_temperature(logits: Iterable[Batch]) -> tuple[Floats, Floats]:
    """Return each model's factor of at most 1 that minimizes the log loss, and that loss.

    The batches' values are (models, rows, classes) logits.
    """
    return _minimize_loss(_create_log_loss(logits))


def _minimize_loss(compute_loss: TemperedLoss) -> tuple[Floats, Floats]:
    halvings = np.zeros(1)
    lowest = compute_loss(0.5**halvings)
    for count in range(1, MAX_HALVINGS):
        losses = compute_loss(np.array([0.5**count]))
        if not (is_better := losses < lowest).any():
            break
        halvings, lowest = np.where(is_better, count, halvings), np.minimum(losses, lowest)
    # The loss is convex, so the best factor lies on the side of the better neighbor.
    for step in (0.5, 0.25):
        for trial in (halvings + step, np.maximum(halvings - step, 0)):
            losses = compute_loss(0.5**trial) if trial.any() else lowest
            halvings = np.where(losses < lowest, trial, halvings)
            lowest = np.minimum(losses, lowest)
    return 0.5**halvings, lowest


def _create_log_loss(logits: Iterable[Batch]) -> TemperedLoss:
    """The models' mean log loss, as a function of their factors. With no floor, it is convex."""
    batches, true_class_sums, total_weight = [], np.zeros(1), 0.0
    for y, weight, values in logits:
        gaps = np.array(np.moveaxis(values, -1, 0), order="C")  # (classes, models, rows)
        gaps -= gaps.max(axis=0)
        true_class_sums = true_class_sums + weight @ gaps[y.astype(int), :, np.arange(len(y))]
        total_weight += weight.sum()
        batches.append((gaps, weight))

    def compute_loss(factors: Floats) -> Floats:
        sums = -factors * true_class_sums
        for gaps, weight in batches:
            totals = exponentiate((gaps * factors[:, None]).reshape(len(gaps), -1))
            sums += np.log(totals).reshape(-1, len(weight)) @ weight
        return sums / total_weight

    return compute_loss
