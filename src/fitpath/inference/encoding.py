"""Applying what was learned of each column: a raw matrix in, finite features out."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np

from .arrays import Floats, Ints, Mask

REFERENCE = -1  # the level that has no indicator
UNKNOWN = -2  # a level that is absent from the training rows
CALENDAR_SIZES = {"month": 12, "weekday": 7, "hour": 24}
RESERVED_SLOTS = 2  # for a missing value and for an unseen level


def compute_level_slots(values: Floats, part: str) -> Ints:
    """Return 0 for a missing value, 1 for an unseen level, and 2 + the level's index otherwise.

    With a `part` of CALENDAR_SIZES, `values` are days since 1970 and the levels are that part's.
    """
    missing = np.isnan(values)
    codes = np.where(missing, 0, values)
    if part:
        counts = np.floor(codes * 24 + 1e-6).astype(np.int64)  # of hours
        if part == "month":
            counts = counts.astype("datetime64[h]").astype("datetime64[M]").astype(np.int64)
        elif part == "weekday":
            counts = counts // 24 + 3  # 1 January 1970 was a Thursday
        codes = counts % CALENDAR_SIZES[part]
    return np.where(missing, 0, codes.astype(np.int64) + RESERVED_SLOTS)


@dataclass(frozen=True)
class NumericEncoding:
    """The columns that stay numbers, with one entry each: clipped, logged, then imputed."""

    columns: Ints
    ranges: Floats  # (2, columns): the minimum and maximum in training
    bounds: Floats  # (2, columns); infinite where nothing is clipped
    log_shifts: Floats  # log(x + shift) is taken; NaN for no logarithm
    means: Floats
    standard_deviations: Floats
    flagged: Ints  # the indices, among these columns, that get an indicator of being missing
    expected_ranges: Floats  # (2, columns): beyond these, a new cell is marked as outside
    expected_missing: Ints  # the indices, among these columns, in which NaN is not marked

    def transform(self, x: Floats) -> Floats:
        """Map a raw matrix to (columns, rows), in which missing values are still NaN."""
        values = np.ascontiguousarray(x.T[self.columns])
        if np.isfinite(self.bounds).any():
            np.clip(values, self.bounds[0, :, None], self.bounds[1, :, None], out=values)
        for index in np.flatnonzero(~np.isnan(self.log_shifts)):
            values[index] = np.log(values[index] + self.log_shifts[index])
        return values

    def transform_ranges(self) -> Floats:
        """Return `ranges` after clipping and logarithms; NaN for a column without values."""
        x = np.zeros((2, self.columns.max(initial=0) + 1))
        x[:, self.columns] = np.where(np.isfinite(self.ranges), self.ranges, np.nan)
        return self.transform(x).T

    def to_json(self) -> dict[str, Any]:
        """Return the `numbers` entry of a stored encoding."""
        return {
            "columns": self.columns.tolist(),
            "seen": self.ranges.tolist(),
            "bounds": self.bounds.tolist(),
            "log_shifts": self.log_shifts.tolist(),
            "means": self.means.tolist(),
            "spreads": self.standard_deviations.tolist(),
            "flagged": self.flagged.tolist(),
            "expected_ranges": self.expected_ranges.tolist(),
            "expected_missing": self.expected_missing.tolist(),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """The inverse of `to_json`."""
        return cls(
            columns=np.array(stored["columns"], int),
            ranges=np.array(stored["seen"], float),
            bounds=np.array(stored["bounds"], float),
            log_shifts=np.array(stored["log_shifts"], float),
            means=np.array(stored["means"], float),
            standard_deviations=np.array(stored["spreads"], float),
            flagged=np.array(stored["flagged"], int),
            expected_ranges=np.array(stored.get("expected_ranges", stored["seen"]), float),
            expected_missing=np.array(stored.get("expected_missing", stored["flagged"]), int),
        )


@dataclass(frozen=True)
class OneHotEncoding:
    """The indicators of one category, or of one calendar `part` of a date.

    If `is_cumulative`, the levels are ordered, and a row also sets all the earlier indicators.
    """

    column: int
    part: str
    indices: Ints  # by slot: the indicator that is set, or REFERENCE or UNKNOWN
    frequencies: Floats  # by indicator; an unknown level is encoded as these
    is_seen: Mask  # by slot
    is_cumulative: bool = False

    def find_indicators(self, x: Floats) -> Ints:
        """Return the entry of `indices` for each row of a raw matrix."""
        return self.indices[compute_level_slots(x[:, self.column], self.part)]

    def tabulate_sums(self, weights: Floats) -> Floats:
        """Return indicators @ `weights` (indicators, outputs), indexed by `find_indicators`."""
        known = weights.cumsum(axis=0) if self.is_cumulative else weights
        unknown, reference = self.frequencies @ weights, np.zeros(weights.shape[1])
        return np.vstack([known, unknown, reference])

    def select_indicators(self, is_selected: Mask) -> Self:
        """Return the encoding that has only the marked indicators."""
        positions = is_selected.cumsum() - 1
        if not self.is_cumulative:
            positions[~is_selected] = REFERENCE
        indices = np.append(positions, [UNKNOWN, REFERENCE])[self.indices]
        return replace(self, indices=indices, frequencies=self.frequencies[is_selected])

    def to_json(self) -> dict[str, Any]:
        """Return one of the `levels` of a stored encoding."""
        return {
            "column": self.column,
            "part": self.part,
            "places": self.indices.tolist(),
            "shares": self.frequencies.tolist(),
            "seen": self.is_seen.tolist(),
            "cumulative": self.is_cumulative,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """The inverse of `to_json`."""
        indices, frequencies, is_seen = (
            np.array(stored[key]) for key in ("places", "shares", "seen")
        )
        return cls(
            stored["column"],
            stored["part"],
            indices,
            frequencies,
            is_seen,
            stored.get("cumulative", False),
        )


@dataclass(frozen=True)
class Encoding:
    """Features come in this order: numbers, indicators of missing numbers, indicators of levels."""

    numbers: NumericEncoding
    categories: tuple[OneHotEncoding, ...]
    names: tuple[str, ...]
    unused_columns: tuple[int, ...] = ()  # on which the model's predictions do not depend

    @cached_property
    def sources(self) -> Ints:
        """The index of the column behind each feature."""
        numbers = self.numbers.columns
        levels = [np.full(len(group.frequencies), group.column) for group in self.categories]
        return np.concatenate([numbers, numbers[self.numbers.flagged], *levels])

    @property
    def numeric_count(self) -> int:
        """The number of features that precede the indicators of levels."""
        return len(self.numbers.columns) + len(self.numbers.flagged)

    def encode_numbers(self, x: Floats) -> Floats:
        """Map a raw matrix to (rows, numeric_count)."""
        values = self.numbers.transform(x)
        missing = np.isnan(values)
        if missing.any():
            np.copyto(values, self.numbers.means[:, None], where=missing)
        flagged = self.numbers.flagged
        return (np.concatenate([values, missing[flagged]]) if len(flagged) else values).T

    def apply(self, x: Floats) -> Floats:
        """Map a raw matrix to (rows, features), in column-major order, as the terms are."""
        values = self.encode_numbers(x)
        if (start := values.shape[1]) == len(self.names):
            return values
        features = np.zeros((len(self.names), len(x)))
        features[:start] = values.T
        for group in self.categories:
            indicators = features[start : start + len(group.frequencies)]
            indices = group.find_indicators(x)
            rows = np.flatnonzero(indices >= 0)
            indicators[indices[rows], rows] = 1
            if group.is_cumulative:
                indicators[:] = np.arange(len(indicators))[:, None] <= indices
            indicators[:, indices == UNKNOWN] = group.frequencies[:, None]
            start += len(indicators)
        return features.T

    def select_features(self, is_selected: Mask) -> Encoding:
        """Return the encoding of the marked features, which must include `numeric_count` first."""
        categories, start = [], self.numeric_count
        for group in self.categories:
            is_group_selected = is_selected[start : start + len(group.frequencies)]
            if is_group_selected.any():
                categories.append(group.select_indicators(is_group_selected))
            start += len(group.frequencies)
        return Encoding(self.numbers, tuple(categories), tuple(compress(self.names, is_selected)))

    def find_outside_cells(self, x: Floats) -> Mask:
        """Mark the used cells that training does not cover: a number, a level or a NaN."""
        numbers, outside = self.numbers, np.zeros(x.shape, bool)
        values, (low, high) = x[:, numbers.columns], numbers.expected_ranges
        missing = np.isnan(values)
        missing[:, numbers.expected_missing] = False
        outside[:, numbers.columns] = (values < low) | (values > high) | missing
        for group in self.categories:
            if not group.part:
                slots = compute_level_slots(x[:, group.column], "")
                outside[:, group.column] = ~group.is_seen[slots]
        outside[:, list(self.unused_columns)] = False
        return outside

    def to_json(self) -> dict[str, Any]:
        """Return the `encoding` entry of model.json."""
        levels = [group.to_json() for group in self.categories]
        return {
            "numbers": self.numbers.to_json(),
            "levels": levels,
            "names": self.names,
            "unused": self.unused_columns,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """The inverse of `to_json`."""
        categories = tuple(map(OneHotEncoding.from_json, stored["levels"]))
        return cls(
            NumericEncoding.from_json(stored["numbers"]),
            categories,
            tuple(stored["names"]),
            tuple(stored.get("unused", ())),
        )
