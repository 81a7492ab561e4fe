"""An order of the columns that depends on their values, and not on their positions.

Regression trees break ties between columns, and draw random numbers for them, in this order. So
reordering the columns leaves the fit unchanged.
"""

from typing import Any

import numpy as np

from fitpath.inference.arrays import Floats, Ints

REFINEMENT_COUNT = 2  # the second pass separates columns that only the other columns distinguish


def find_varying_columns(x: Floats, indicators: Any) -> Ints:
    """Return the indices, into [x, indicators], of the columns that are not constant."""
    counts = (indicators != 0).sum(axis=0)
    return np.flatnonzero(np.append((x != x[0]).any(axis=0), (counts > 0) & (counts < len(x))))


def order_columns(x: Floats, indicators: Any, columns: Ints, y: Floats, weight: Floats) -> Ints:
    """Sort `columns`, which are indices into [x, indicators], by a key.

    A column's key is the weighted mean of its values, rescaled to [0, 1], times a hash of each row.
    Neither the order of the rows nor the origin or unit of a column changes it.
    """
    lowest, highest = x.min(axis=0), x.max(axis=0)
    scales, weight = _compute_inverse_ranges(lowest, highest), weight / weight.sum()
    target_scale = _compute_inverse_ranges(y.min(keepdims=True), y.max(keepdims=True))
    phases = 3 * (y * target_scale - y.min() * target_scale)
    keys = np.ones(x.shape[1] + indicators.shape[1])
    for _ in range(REFINEMENT_COUNT):
        dense_keys, indicator_keys = np.split(keys / np.abs(keys).max(initial=1e-300), [x.shape[1]])
        coefficients = dense_keys * scales
        phases += x @ coefficients - lowest @ coefficients + indicators @ indicator_keys
        hashes = weight * (2 + np.sin(phases)) / 3
        keys = np.append((hashes @ x - hashes.sum() * lowest) * scales, hashes @ indicators)
    return columns[np.argsort(keys[columns].round(12), kind="stable")]


def _compute_inverse_ranges(lowest: Floats, highest: Floats) -> Floats:
    half_ranges = highest / 2 - lowest / 2  # a whole range could overflow
    return 0.5 / np.where(half_ranges > 1e-300, half_ranges, np.inf)
