"""Downsampling of scatter plots and curves that preserves their appearance."""

from dataclasses import replace

import numpy as np

from fitpath.inference.arrays import Floats, Ints
from fitpath.report.axes import Axis
from fitpath.selection.choice import compute_mean_and_error
from fitpath.selection.curve import Curve
from fitpath.settings.validation import get_loss_sign

SAMPLE_SIZE = 2500
GRID_SIZE = 32  # with a finer grid, the added points would distort the density
CURVE_POINTS = 200
BLOCK_ROWS = 1 << 18


def sample_evenly(length: int, max_count: int) -> Ints:
    """Return at most `max_count` evenly spaced indices from 0 to `length` - 1."""
    return np.linspace(0, length - 1, min(length, max_count)).round().astype(np.intp)


def sample_points(x: Floats, y: Floats, x_axis: Axis, y_axis: Axis) -> Ints:
    """Return the indices of the points (`x`, `y`) to draw.

    A random sample shows the density. One point from each grid cell that it misses shows outliers.
    """
    if len(x) <= SAMPLE_SIZE:
        return np.arange(len(x))

    def locate_cells(rows: slice | Ints) -> Ints:
        return _digitize(x[rows], x_axis) * GRID_SIZE + _digitize(y[rows], y_axis)

    representatives = np.full(GRID_SIZE**2, -1)
    for start in range(0, len(x), BLOCK_ROWS):
        cells = locate_cells(slice(start, start + BLOCK_ROWS))
        representatives[cells] = start + np.arange(len(cells))
    sample = np.random.default_rng(0).choice(len(x), SAMPLE_SIZE, replace=False)
    representatives[locate_cells(sample)] = -1
    return np.union1d(sample, [*representatives[representatives >= 0], y.argmin(), y.argmax()])


def _digitize(values: Floats, axis: Axis) -> Ints:
    scaled = (values - axis.start) * (GRID_SIZE / (axis.end - axis.start))
    return np.fmin(np.fmax(scaled, 0), GRID_SIZE - 1).astype(np.intp)  # fmax maps NaN to 0


def downsample_curve(curve: Curve) -> Curve:
    """Return `curve` at linear and geometric strides, round steps, extrema and its chosen point."""
    length = len(curve.positions)
    if length <= CURVE_POINTS:
        return curve
    chosen = curve.chosen % length
    scores = compute_mean_and_error(curve.val if len(curve.val) else curve.train)[0]
    extrema = np.nan_to_num(scores).argmin(), np.nan_to_num(scores).argmax()
    round_steps = np.outer(10 ** np.arange(10), (1, 2, 5)).ravel()
    steps = np.r_[np.geomspace(1, length, CURVE_POINTS).round(), round_steps[round_steps <= length]]
    required = [chosen, *extrema, find_false_minimum(curve, scores)]
    kept = np.unique(np.r_[sample_evenly(length, CURVE_POINTS), steps - 1, required]).astype(
        np.intp
    )
    return replace(
        curve,
        positions=curve.positions[kept],
        train=curve.train[:, kept],
        val=curve.val[:, kept],
        test=None if curve.test is None else curve.test[kept],
        chosen=int(np.searchsorted(kept, chosen)),
    )


def find_false_minimum(curve: Curve, scores: Floats) -> int:
    """Return the index in `scores` that was the best for longest before a later one improved it."""
    losses = get_loss_sign(curve.metric) * scores
    records = np.flatnonzero(losses == np.fmin.accumulate(losses))
    return int(records[np.diff(curve.positions[records]).argmax()]) if len(records) > 1 else 0
