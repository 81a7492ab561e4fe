"""What out-of-fold predictions give the kept model: its intervals, or its threshold."""

import numpy as np

from fitpath.inference.arrays import Floats, Mask
from fitpath.inference.intervals import Intervals
from fitpath.selection.metrics import compute_ranked_counts

ROWS_PER_BAND = 200
MAX_BANDS = 10


def fit_conformal_intervals(
    predictions: Floats, errors: Floats, weight: Floats, coverage: float
) -> Intervals | None:
    """Return the quantiles of absolute out-of-fold `errors`, within bands of the prediction.

    The arrays have one value a row. Returns None if there are too few rows for `coverage`.
    """
    edges = compute_band_edges(predictions)
    bands = np.searchsorted(edges, predictions)
    widths = [
        _compute_conformal_quantile(errors[bands == band], weight[bands == band], coverage)
        for band in range(len(edges) + 1)
    ]
    return Intervals(coverage, edges.tolist(), widths) if np.isfinite(widths).all() else None


def compute_band_edges(predictions: Floats) -> Floats:
    """Return the edges of equally full bands of `predictions`, with which errors often grow."""
    band_count = int(np.clip(len(predictions) // ROWS_PER_BAND, 1, MAX_BANDS))
    edges = np.quantile(predictions, np.arange(1, band_count) / band_count)
    # Tied predictions can leave a band nearly empty; it then joins a neighbor.
    counts = np.bincount(np.searchsorted(edges, predictions), minlength=band_count)
    return np.asarray(edges[counts[1:] >= ROWS_PER_BAND // 2])


def _compute_conformal_quantile(errors: Floats, weight: Floats, coverage: float) -> float:
    """The new row is assumed to have the mean weight, and may have the largest error of all."""
    order = np.argsort(errors)
    required_weight = weight.sum() * (1 + 1 / max(1, len(errors))) * coverage
    rank = np.searchsorted(np.cumsum(weight[order]), required_weight * (1 - 1e-12))
    return float(errors[order[rank]]) if rank < len(errors) else np.inf


def choose_threshold(
    is_positive: Mask,
    probabilities: Floats,
    weight: Floats,
    metric: str,
    top_fraction: float,
    costs: tuple[float, float] | None = None,
) -> float:
    """Return the threshold that calls `top_fraction` of the rows positive.

    If that is 0, it minimizes the `costs` of a false negative and a false positive or, without
    them, maximizes `metric`: f1, accuracy or balanced_accuracy.
    """
    cuts, true_positives, false_positives = compute_ranked_counts(
        is_positive, probabilities, weight
    )
    positives, negatives = true_positives[-1], false_positives[-1]
    if top_fraction:
        fractions = (true_positives + false_positives) / (positives + negatives)
        scores = -np.abs(fractions - top_fraction)
        if scores.max() < -top_fraction:  # so many rows tie at the top that calling none is closer
            return float(cuts[0] + 1) / 2
    elif costs:
        scores = costs[0] * true_positives - costs[1] * false_positives
        if scores.max() < 0:  # calling no row positive costs least
            return float(cuts[0] + 1) / 2
    elif metric == "f1":
        scores = true_positives / (true_positives + false_positives + positives)
    elif metric == "accuracy":
        scores = true_positives - false_positives
    else:
        scores = true_positives * negatives - false_positives * positives
    # Halfway to the next row, so that the threshold does not equal a prediction.
    midpoints = (cuts + np.append(cuts[1:], 0)) / 2
    return float(midpoints[scores.argmax()])
