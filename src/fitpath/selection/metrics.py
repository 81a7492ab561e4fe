"""Scores of many models at once. A score that the rows leave undefined is NaN."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self, cast

import numpy as np

from fitpath.inference.arrays import Floats, Mask

if TYPE_CHECKING:  # it imports PyTorch, which the process that draws figures must not load
    from fitpath.solvers.losses import Loss, RegressionLoss

MIN_PROBABILITY = 1e-15


class Batch(NamedTuple):
    """Some rows' targets and weights, with what several models predict for them."""

    y: Floats
    weight: Floats
    values: Floats  # (models, rows) predictions, or (models, rows, classes) probabilities


def _get_true_class_probabilities(batch: Batch) -> Floats:
    return batch.values[:, np.arange(len(batch.y)), batch.y.astype(int)]


def _find_correct_rows(batch: Batch) -> Mask:
    is_correct: Mask = batch.values.argmax(axis=-1) == batch.y
    return is_correct


def _compute_brier_scores(batch: Batch) -> Floats:
    """Summed over the classes, and halved for two, which makes it the positive class's alone."""
    squares = np.square(batch.values).sum(axis=-1) - 2 * _get_true_class_probabilities(batch) + 1
    return np.asarray(squares / 2 if batch.values.shape[-1] == 2 else squares)


# Means over rows, which can be summed block by block.
ROW_SCORES: dict[str, Callable[[Batch], Floats | Mask]] = {
    "rmse": lambda batch: np.square(batch.values - batch.y),
    "r2": lambda batch: np.square(batch.values - batch.y),
    "mae": lambda batch: np.abs(batch.values - batch.y),
    "log_loss": lambda batch: (
        -np.log(np.maximum(_get_true_class_probabilities(batch), MIN_PROBABILITY))
    ),
    "brier": _compute_brier_scores,
    "accuracy": _find_correct_rows,
}


@dataclass(frozen=True)
class Metric:
    """A score by `name`. The ranking scores need the `positive` class, and deviance the `loss`."""

    name: str
    positive: int = 1
    loss: Loss | None = None
    scale: float = 1.0  # errors are squared in this unit, so that they do not underflow

    def score(self, batches: Iterable[Batch]) -> Floats:
        """Return each model's score over all `batches`."""
        if self.name not in (*ROW_SCORES, "deviance"):
            ys, weights, values = zip(*batches, strict=True)
            joined = Batch(np.concatenate(ys), np.concatenate(weights), np.hstack(values))
            return _compute_class_scores(self.name, joined, self.positive)
        score_rows = ROW_SCORES.get(self.name, self._compute_deviances)
        sums, moments = np.zeros(1), TargetMoments()
        with np.errstate(over="ignore", invalid="ignore"):
            for batch in batches:
                if self.scale != 1:
                    batch = Batch(batch.y / self.scale, batch.weight, batch.values / self.scale)
                sums = sums + score_rows(batch) @ batch.weight
                moments.add(batch.y, batch.weight)
        scores = finalize_sums(self.name, sums, moments.weight, moments.variance)
        return scores if self.name == "r2" else scores * self.scale

    def _compute_deviances(self, batch: Batch) -> Floats:
        loss = cast("RegressionLoss", self.loss)
        return loss.compute_deviance(batch.values, batch.y)


class TargetMoments:
    """The total weight and the variance of a target that is read in blocks."""

    def __init__(self) -> None:
        self.weight = self._origin = self._sum = self._squares = 0.0

    def add(self, y: Floats, weight: Floats) -> Self:
        """Add a block of targets with their weights."""
        self._origin = self._origin if self.weight else y[0]
        offsets = y - self._origin
        self.weight += weight.sum()
        self._sum += np.einsum("i,i", offsets, weight)
        self._squares += np.einsum("i,i,i", offsets, offsets, weight)
        return self

    @property
    def variance(self) -> float:
        """NaN for a constant target, which leaves R2 undefined."""
        return (self._squares - self._sum**2 / self.weight) / self.weight or np.nan


def finalize_sums(metric: str, sums: Floats, weight: float, variance: float) -> Floats:
    """Return `metric` from the weighted `sums` of its row scores. An overflow scores worst."""
    means = np.where(np.isnan(sums), np.inf, sums / weight)
    if metric == "r2":
        return 1 - means / variance
    return np.sqrt(means) if metric == "rmse" else means


def compute_ranked_counts(
    is_positive: Mask, scores: Floats, weight: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the distinct scores, descending, and each one's true and false positive weight."""
    order = np.argsort(-scores)
    scores, weight, is_positive = scores[order], weight[order], is_positive[order]
    ends = np.append(np.flatnonzero(np.diff(scores)), len(scores) - 1)
    return (
        scores[ends],
        np.cumsum(weight * is_positive)[ends],
        np.cumsum(weight * ~is_positive)[ends],
    )


def _compute_auc(true_positives: Floats, false_positives: Floats) -> float:
    area = np.trapezoid(np.append(0, true_positives), np.append(0, false_positives))
    return float(area / true_positives[-1] / false_positives[-1])


def _compute_average_precision(true_positives: Floats, false_positives: Floats) -> float:
    precisions = true_positives / (true_positives + false_positives)
    return float(np.diff(true_positives, prepend=0) @ precisions / true_positives[-1])


def _compute_class_scores(metric: str, batch: Batch, positive: int) -> Floats:
    """The mean over the classes that are present, each against the rest."""
    y, weight, values = batch
    present = np.unique(y).astype(int)
    if len(present) < 2:
        return np.full(len(values), np.nan)
    if metric == "balanced_accuracy":
        balanced_weights = weight / np.bincount(y.astype(int), weight)[y.astype(int)]
        return np.asarray(_find_correct_rows(batch) @ balanced_weights / len(present))
    compute_area = {"auc": _compute_auc, "average_precision": _compute_average_precision}[metric]
    classes = [positive] if values.shape[-1] == 2 else present.tolist()
    areas = [
        [
            compute_area(*compute_ranked_counts(y == label, model[:, label], weight)[1:])
            for label in classes
        ]
        for model in values
    ]
    means: Floats = np.mean(areas, axis=1)
    return means
