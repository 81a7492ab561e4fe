"""What an encoding is learned from: sums over rows, which merge without loss of precision."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.encoding import (
    CALENDAR_SIZES,
    RESERVED_SLOTS,
    NumericEncoding,
    compute_level_slots,
)
from fitpath.inference.response import compute_safe_scale
from fitpath.reading.table import Table

type LevelSource = tuple[int, str]  # a column's index, and a date's calendar part or ""


@dataclass(frozen=True)
class ColumnMoments:
    """Each array has an entry for each numeric column. Missing values are left out."""

    low: Floats  # of the raw values
    high: Floats
    missing_counts: Floats
    weights: Floats
    means: Floats  # of the transformed values
    norms: Floats  # roots of the summed squares about the means, which could overflow themselves
    level_totals: list[Floats]  # for each LevelSource: (weight and row count, slots)

    def merge(self, other: ColumnMoments) -> ColumnMoments:
        """Chan's update: moments about each block's own mean lose no digits to a distant origin."""
        weights, differences = self.weights + other.weights, other.means - self.means
        fractions = other.weights / np.where(weights > 0, weights, 1)
        between = differences * np.sqrt(self.weights * fractions)
        return ColumnMoments(
            low=np.fmin(self.low, other.low),
            high=np.fmax(self.high, other.high),
            missing_counts=self.missing_counts + other.missing_counts,
            weights=weights,
            means=self.means + differences * fractions,
            norms=np.hypot(np.hypot(self.norms, other.norms), between),
            level_totals=list(map(np.add, self.level_totals, other.level_totals, strict=True)),
        )


def compute_moments(
    table: Table, numbers: NumericEncoding, sources: Sequence[LevelSource], rows: Ints, x: Floats
) -> ColumnMoments:
    """Return the moments of one block: `rows` of `table`, whose raw matrix is `x`."""
    weight, raw = table.weight[rows], np.ascontiguousarray(x.T)
    values = numbers.transform(raw.T)
    missing = np.isnan(values)
    weights, missing_counts = np.full(len(values), weight.sum()), np.zeros(len(values))
    if is_any_missing := missing.any():
        weights, missing_counts = ~missing @ weight, missing.sum(axis=1)
        values[missing] = 0
    # The squares of a column in an extreme unit would underflow or overflow.
    scales = compute_safe_scale(np.maximum(values.max(axis=1), -values.min(axis=1)))
    if (scales != 1).any():
        values /= scales[:, None]
    means = values @ weight / np.where(weights > 0, weights, 1)
    values -= means[:, None]
    if is_any_missing:
        values[missing] = 0

    def count_levels(column: int, part: str) -> Floats:
        size = RESERVED_SLOTS + CALENDAR_SIZES.get(part, len(table.columns[column].levels))
        slots = compute_level_slots(raw[column], part)
        return np.array([np.bincount(slots, each, size) for each in (weight, None)])

    return ColumnMoments(
        low=np.fmin.reduce(raw, axis=1, initial=np.inf)[numbers.columns],
        high=np.fmax.reduce(raw, axis=1, initial=-np.inf)[numbers.columns],
        missing_counts=missing_counts,
        weights=weights,
        means=means * scales,
        norms=np.sqrt(np.square(values, out=values) @ weight) * scales,
        level_totals=[count_levels(*source) for source in sources],
    )
