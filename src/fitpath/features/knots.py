"""One number's knots, and the values at them of its trend, cosines and ramps."""

from dataclasses import dataclass

import numpy as np

from fitpath.inference.arrays import Floats

MAX_RAMPS = 48
TAIL_FRACTION = 0.01  # of the rows, on each side, that do not set the trend's bounds
FENCE = 0.25  # of the other rows' range: a value further out may be a typo


@dataclass(frozen=True)
class Knots:
    """Ascending `positions` in a feature's unit, and what is known at each of them.

    The first and last lie beyond the training range, and only `trend` changes up to them.
    """

    positions: Floats
    trend: Floats  # the standardized value, held at the fences
    tails: Floats  # (up to 2, knots): from 0 at a fence to 1 at the furthest value beyond it
    ranks: Floats  # from 0 to 1: the mean of the quantile and the position between the fences

    @property
    def segment_count(self) -> int:
        """The number of intervals between the knots within the training range."""
        return len(self.positions) - 3

    def compute_knot_weights(self, values: Floats, weight: Floats) -> Floats:
        """Return the (knots,) weights that give a function's mean over `values` (rows,)."""
        count = len(self.positions)
        indices = np.interp(values, self.positions, np.arange(count))
        lower = indices.astype(int)
        totals = np.bincount(lower, weight * (1 - indices + lower), count + 1)
        totals += np.bincount(lower + 1, weight * (indices - lower), count + 1)
        return np.asarray(totals[:count] / weight.sum())

    def compute_cosines(self, count: int) -> Floats:
        """Return (count, knots): cosines of the rank, of 1 to `count` half periods."""
        return np.asarray(2**0.5 * np.cos(np.pi * np.outer(np.arange(1, count + 1), self.ranks)))

    def compute_ramps(self, count: int) -> Floats:
        """Return (count, knots): functions that rise from 0 to 1, one after another."""
        edges = self.positions[
            np.linspace(1, len(self.positions) - 2, count + 1).round().astype(int)
        ]
        return np.asarray((self.positions - edges[:-1, None]) / np.diff(edges)[:, None]).clip(0, 1)

    def compute_hats(self, count: int) -> Floats:
        """Return (count + 1, knots): non-negative functions that peak in turn, and sum to 1."""
        return -np.diff(self.compute_ramps(count), axis=0, prepend=1, append=0)


def compute_knots(values: Floats, weight: Floats, extension: float) -> Knots | None:
    """Return the knots for a feature's `values` (rows,), or None if they are constant.

    The trend continues for `extension` times the range on each side that has no outliers.
    """
    distinct, indices = np.unique(values, return_inverse=True)
    if len(distinct) < 2:
        return None
    totals = np.bincount(indices, weight)
    cumulative = totals.cumsum() / totals.sum()

    def find_quantiles(fractions: Floats) -> Floats:
        # The offset keeps rounding error from deciding between neighbors.
        return distinct[np.searchsorted(cumulative, fractions - 1e-9)]

    low, high = find_quantiles(np.array([TAIL_FRACTION, 1 - TAIL_FRACTION]))
    if low == high:  # a nearly constant column has all its information in the tails
        low, high = distinct[[0, -1]]
    margin = FENCE * (high - low)
    low, high = distinct[(distinct >= low - margin) & (distinct <= high + margin)][[0, -1]]
    inner = distinct
    if len(distinct) > MAX_RAMPS + 1:
        fractions = np.linspace(0, 1, MAX_RAMPS // 2 + 1)
        midpoints = (fractions[1:] + fractions[:-1]) / 2
        by_value = distinct[(midpoints * len(distinct)).astype(int)]
        inner = np.unique([*find_quantiles(fractions), *by_value, low, high])
    span = high - low
    extension_length = extension * span
    positions = np.concatenate(
        [[inner[0] - extension_length], inner, [inner[-1] + extension_length]]
    )
    bounds = (
        low - extension_length * (low == inner[0]),
        high + extension_length * (high == inner[-1]),
    )

    scaled = (distinct.clip(low, high) - low) / span
    mean = np.average(scaled, weights=totals)
    deviation = np.sqrt(np.average((scaled - mean) ** 2, weights=totals))
    trend = ((positions.clip(*bounds) - low) / span - mean) / deviation
    # Quantiles alone would leave a long tail without resolution.
    ranks = (cumulative - totals / totals.sum() / 2 + scaled) / 2
    ends = (low, inner[0]), (high, inner[-1])
    tails = [
        ((positions - fence) / (end - fence)).clip(0, 1) for fence, end in ends if end != fence
    ]
    return Knots(
        positions,
        trend,
        np.reshape(tails, (-1, len(positions))),
        np.interp(positions, distinct, ranks),
    )
