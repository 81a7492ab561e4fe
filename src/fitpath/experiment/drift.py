"""How far a new table's columns have moved from their distributions in training."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.columns import Column
from fitpath.inference.encoding import REFERENCE, RESERVED_SLOTS, Encoding, compute_level_slots

DECILES = np.arange(1, 10)
MAX_LEVELS = 20  # rarer ones share a bin
MIN_DRIFT_INDEX = 0.1  # the customary limit of the population stability index
FALSE_ALARM_RATE = 0.01  # for a whole table


@dataclass(frozen=True)
class ColumnDrift:
    """One column's population stability index, and its largest change in words."""

    name: str
    index: float
    degrees_of_freedom: int
    change: str
    outside_fraction: float = 0.0  # of the rows, with a value that training does not cover
    has_drifted: bool = False


@dataclass(frozen=True)
class Distribution:
    """A column's weighted histogram in training. Bin 0 holds the missing values."""

    fractions: Floats
    edges: Floats  # of numbers: where each bin after bin 1 starts
    slot_bins: Ints  # of a category: the bin of each slot of `compute_level_slots`
    mean: float = np.nan

    @classmethod
    def fit(cls, column: Column, values: Floats, weight: Floats) -> Self:
        """Bin numbers by decile and categories by level. Dates always drift, so they get 1 bin."""
        edges, slot_bins = np.empty(0), np.empty(0, int)
        if column.kind in ("category", "boolean"):
            slot_count = RESERVED_SLOTS + (len(column.levels) or 2)
            totals = np.bincount(compute_level_slots(values, ""), weight, slot_count)
            frequent = np.argsort(-totals[RESERVED_SLOTS:], kind="stable")[:MAX_LEVELS]
            slot_bins = np.minimum(np.arange(slot_count), RESERVED_SLOTS)
            slot_bins[RESERVED_SLOTS + frequent] += 1 + np.arange(len(frequent))
        elif column.kind == "number" and len(ordered := np.sort(values[~np.isnan(values)])):
            deciles = ordered[DECILES * len(ordered) // 10]
            # A value that spans several deciles, such as 0, is a bin by itself.
            edges = np.union1d(deciles, np.nextafter(deciles[1:][np.diff(deciles) == 0], np.inf))
        bin_count = slot_bins.max(initial=len(edges) + 1) + 1
        totals = np.bincount(_assign_bins(values, edges, slot_bins), weight, bin_count)
        mean = _compute_mean(values, weight) if len(edges) else np.nan
        return cls(totals / weight.sum(), edges, slot_bins, mean)

    def compare(
        self, column: Column, values: Floats, weight: Floats, training_count: float
    ) -> ColumnDrift:
        """Return the drift of new `values`. `training_count` is the effective number of rows."""
        bins = _assign_bins(values, self.edges, self.slot_bins)
        fractions = np.bincount(bins, weight, len(self.fractions)) / weight.sum()
        is_used = self.fractions + fractions > 0
        before = _smooth_fractions(self.fractions[is_used], training_count)
        after = _smooth_fractions(fractions[is_used], count_effective_rows(weight))
        terms = np.zeros(len(fractions))
        terms[is_used] = (after - before) * np.log(after / before)
        largest = int(terms.argmax())
        if largest and len(self.edges):
            change = f"mean {self.mean:.4g} to {_compute_mean(values, weight):.4g}"
        else:
            label = self._format_bin(column, largest)
            change = f"{label} {self.fractions[largest]:.0%} to {fractions[largest]:.0%}"
        return ColumnDrift(column.name, float(terms.sum()), int(is_used.sum()) - 1, change)

    def _format_bin(self, column: Column, index: int) -> str:
        if not index or not len(self.slot_bins):
            return "present" if index else "missing"
        slots = np.flatnonzero(self.slot_bins == index) - RESERVED_SLOTS
        if len(slots) == 1 and slots[0] >= 0:
            return f"'{(column.levels or ('false', 'true'))[slots[0]]}'"
        return "unseen levels" if index == 1 else "other levels"

    def to_json(self) -> dict[str, Any]:
        """Return the stored form."""
        return {
            "fractions": self.fractions.tolist(),
            "edges": self.edges.tolist(),
            "slot_bins": self.slot_bins.tolist(),
            "mean": self.mean,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """The inverse of `to_json`."""
        fractions, edges = np.array(stored["fractions"]), np.array(stored["edges"], float)
        return cls(fractions, edges, np.array(stored["slot_bins"], int), stored["mean"])


def compare_with_encoding(
    encoding: Encoding,
    columns: tuple[Column, ...],
    x: Floats,
    weight: Floats,
    training_count: float,
) -> list[ColumnDrift]:
    """Return the drift of a raw matrix from the moments and frequencies that `encoding` holds.

    A number's index is its mean's squared shift in standard deviations, as for a normal variable.
    """
    numbers, drifts = encoding.numbers, []
    complete = Distribution(np.array([0.0, 1]), np.empty(0), np.empty(0, int))
    for position, values in enumerate(numbers.transform(x)):
        column = columns[numbers.columns[position]]
        deviation = numbers.standard_deviations[position]
        candidates = []
        if column.kind != "date" and deviation and not np.isnan(values).all():
            shift = (_compute_mean(values, weight) - numbers.means[position]) / deviation
            change = f"mean {shift:+.2f} standard deviations"
            candidates.append(ColumnDrift(column.name, float(shift**2), 1, change))
        if position not in numbers.flagged:
            candidates.append(complete.compare(column, values, weight, training_count))
        drifts += sorted(candidates, key=lambda drift: -drift.index)[:1]
    for group in encoding.categories:
        if not group.part and not group.is_cumulative:
            # After the missing and unseen bins: the reference level, then each indicator.
            slot_bins = np.where(group.is_seen, group.indices - REFERENCE + RESERVED_SLOTS, 1)
            slot_bins[0] *= group.is_seen[0]
            fractions = np.r_[0, 0, max(0, 1 - group.frequencies.sum()), group.frequencies]
            distribution = Distribution(fractions, np.empty(0), slot_bins)
            column, values = columns[group.column], x[:, group.column]
            drifts.append(distribution.compare(column, values, weight, training_count))
    return drifts


def exceeds_noise(drift: ColumnDrift, row_counts: tuple[float, float], column_count: int) -> bool:
    """Whether `drift` is large, and beyond what samples of the effective `row_counts` give.

    Without drift, the index is a chi-squared variable times the sum of the counts' reciprocals.
    """
    from scipy.special import chdtri

    quantile = chdtri(max(1, drift.degrees_of_freedom), FALSE_ALARM_RATE / column_count)
    return bool(drift.index > max(MIN_DRIFT_INDEX, quantile * sum(1 / n for n in row_counts)))


def count_effective_rows(weight: Floats) -> float:
    """Return the number of equally weighted rows whose mean has the same variance."""
    return float(1 / np.square(weight / weight.sum()).sum())


def _assign_bins(values: Floats, edges: Floats, slot_bins: Ints) -> Ints:
    if len(slot_bins):
        return slot_bins[compute_level_slots(values, "")]
    return np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values, "right"))


def _smooth_fractions(fractions: Floats, row_count: float) -> Floats:
    """Add half a row to each bin, which keeps an empty bin's term finite."""
    return (fractions * row_count + 0.5) / (row_count + len(fractions) / 2)


def _compute_mean(values: Floats, weight: Floats) -> float:
    is_present = ~np.isnan(values)
    return float(values[is_present] @ (weight[is_present] / weight[is_present].sum()))
