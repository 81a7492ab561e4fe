"""Which tails of the inputs to clip, as quantiles of shape (low and high tail, columns).

Shuffled folds never extrapolate, so they cannot detect the harm of clipping a trend. Clipping is
therefore proposed only where there is a reason.
"""

from collections.abc import Sequence

import numpy as np

from fitpath.features.design import Design
from fitpath.features.encoding import compute_tail_bounds
from fitpath.inference.arrays import Floats, Mask
from fitpath.reading.table import Table

CLIP_QUANTILE = 0.005
MAX_RANGE_RATIO = 3  # of the distance beyond a fold's training range to that range
MAX_TAIL_RATIO = 0.75  # of a tail's length to the width of the column's bulk


def get_requested_quantiles(table: Table, clip: object) -> Floats:
    """Return the quantiles of `data.clip`; none under auto. Later dates are never clipped."""
    quantile = CLIP_QUANTILE if clip is True else clip if isinstance(clip, float) else 0.0
    kinds = np.array([column.kind for column in table.columns])
    return quantile * np.array([np.isin(kinds, ("number", "date")), kinds == "number"])


def propose_clip_quantiles(final: Design, folds: Sequence[Design], clip_all: bool) -> Floats:
    """Return the quantiles that are worth a trial, given the final and the folds' designs."""
    numbers = final.encoding.numbers
    quantiles = get_requested_quantiles(final.table, clip_all)
    numeric = quantiles[:, numbers.columns]
    for low, high in (fold.encoding.numbers.ranges for fold in folds):
        with np.errstate(invalid="ignore"):
            distances = np.array([low - numbers.ranges[0], numbers.ranges[1] - high])
            numeric[(distances > MAX_RANGE_RATIO * (high - low)) & (high > low)] = CLIP_QUANTILE
    # On a small table, a tail is at least the outermost row, in the folds too.
    quantile = max(CLIP_QUANTILE, min(2 / len(final.rows), 0.25))
    numeric[_detect_outlier_tails(final, quantile)] = quantile
    quantiles[:, numbers.columns] = numeric
    return quantiles


def _detect_outlier_tails(design: Design, quantile: float) -> Mask:
    numbers = design.encoding.numbers
    low, high = compute_tail_bounds(design.table, design.rows, numbers.columns, quantile)
    lengths = np.array([low - numbers.ranges[0], numbers.ranges[1] - high])
    return np.asarray(lengths > MAX_TAIL_RATIO * (high - low))
