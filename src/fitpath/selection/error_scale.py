"""Learning which inputs make a row's error larger, so that its interval can follow."""

import numpy as np

from fitpath.inference.arrays import Floats, Ints, Mask
from fitpath.inference.columns import Column
from fitpath.inference.intervals import ScaleFactor

MIN_ROWS, MAX_COLUMNS = 400, 200
MAX_FACTORS = 3
MAX_DISCRETE_VALUES = 32  # up to which each value of a number has its own bin
QUANTILE_BINS = 8
PRIOR_ROWS = 8  # shrink each bin's factor towards 1
NOISE_SCORE = 1.5  # standard errors of a bin's log mean, which are about 1 / sqrt(rows)
MIN_GAIN, MIN_GAIN_IN_ERRORS = 0.01, 2  # of the held-out log likelihood of a row
MAX_RELATIVE_ERROR = 20  # a larger one, over the mean, would decide its bin's factor alone


def fit_scale_factors(
    columns: tuple[Column, ...], x: Floats, errors: Floats, weight: Floats
) -> tuple[ScaleFactor, ...]:
    """Return the factors whose product predicts the absolute `errors`, relative to their mean.

    `x` is the rows' raw matrix. Columns are added greedily, while they gain on held-out rows.
    """
    if len(x) < MIN_ROWS or not np.isfinite(errors).all() or not errors.any():
        return ()
    weight = weight / weight.mean()
    candidates = [
        (factor, factor.find_bins(x))
        for index, column in enumerate(columns[:MAX_COLUMNS])
        for factor in _list_binnings(index, column, x[:, index])
    ]
    is_first_half = np.random.default_rng(0).random(len(x)) < 0.5
    chosen: list[ScaleFactor] = []
    while candidates and len(chosen) < MAX_FACTORS:
        errors = np.minimum(errors / np.average(errors, weights=weight), MAX_RELATIVE_ERROR)
        gains = [_compute_gain(bins, errors, weight, is_first_half) for _, bins in candidates]
        if max(gains) <= 0:
            break
        binning, bins = candidates.pop(int(np.argmax(gains)))
        values = _average_bins(bins, errors, weight, len(binning.edges) + 2)
        chosen.append(ScaleFactor(binning.column, binning.part, binning.edges, values.tolist()))
        errors = errors / values[bins]
    return tuple(chosen)


def _list_binnings(index: int, column: Column, values: Floats) -> list[ScaleFactor]:
    """A date's trend would not extend to later rows, so only its cycles count."""
    if column.kind == "date":
        parts = {"hour": 24, "weekday": 7}
        return [
            ScaleFactor(index, part, [k + 0.5 for k in range(size - 1)], [])
            for part, size in parts.items()
        ]
    present = values[~np.isnan(values)]
    distinct = np.unique(present)
    if column.kind == "category":  # the first bin is that of an unseen level
        distinct = np.arange(-1.0, len(column.levels))
    elif len(distinct) > MAX_DISCRETE_VALUES:
        edges = np.unique(np.quantile(present, np.arange(1, QUANTILE_BINS) / QUANTILE_BINS))
        return [ScaleFactor(index, "", edges.tolist(), [])]
    return [ScaleFactor(index, "", (distinct[:-1] / 2 + distinct[1:] / 2).tolist(), [])]


def _average_bins(bins: Ints, errors: Floats, weight: Floats, bin_count: int) -> Floats:
    """The mean error of each bin, or the typical bin's where they differ only by noise."""
    counts = np.bincount(bins, weight, bin_count) + PRIOR_ROWS
    logs = np.log((np.bincount(bins, weight * errors, bin_count) + PRIOR_ROWS) / counts)
    typical = np.quantile(logs, 0.5, weights=counts, method="inverted_cdf")
    squared_scores = np.maximum(counts * (logs - typical) ** 2, NOISE_SCORE**2)
    return np.asarray(np.exp(typical + (logs - typical) * (1 - NOISE_SCORE**2 / squared_scores)))


def _compute_gain(bins: Ints, errors: Floats, weight: Floats, is_first_half: Mask) -> float:
    """The cross-fitted gain in exponential log likelihood, or 0 if it may be noise."""
    first, second = (
        _average_bins(bins, errors, weight * half, int(bins.max()) + 1)[bins]
        for half in (is_first_half, ~is_first_half)
    )
    scales = np.where(is_first_half, second, first)
    gains = weight * (errors - np.log(scales) - errors / scales)
    required = max(MIN_GAIN, MIN_GAIN_IN_ERRORS * gains.std() / np.sqrt(len(gains)))
    return float(gains.mean()) if gains.mean() > required else 0.0
