"""Learning an encoding from one fold's training rows, and from nothing else."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import starmap
from typing import Any

import numpy as np

from fitpath.features.moments import ColumnMoments, LevelSource, compute_moments
from fitpath.features.partition import RowPartition
from fitpath.features.sampling import subsample_rows
from fitpath.inference.arrays import Floats, Ints, Mask
from fitpath.inference.columns import Column
from fitpath.inference.encoding import (
    CALENDAR_SIZES,
    REFERENCE,
    RESERVED_SLOTS,
    UNKNOWN,
    Encoding,
    NumericEncoding,
    OneHotEncoding,
)
from fitpath.inference.errors import InputError
from fitpath.reading.table import Table

MAX_QUANTILE_ROWS = 100_000
DAYS_PER_YEAR = 366
MIN_DAYS_FOR_MONTHS = 396  # 13 months
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


def compute_log_shift(name: str, values: Floats, minimum: float) -> float:
    """Return what to add before the logarithm of the column `name`, given some of its `values`.

    It is 0 unless `minimum` is 0; then it is 1, or the least positive value if that is smaller.
    """
    if minimum < 0:
        raise InputError(f"'{name}' has negative values ({minimum:g}): take it out of data.log.")
    return float(values.min(where=values > 0, initial=1)) if minimum == 0 else 0.0


def learn_encoding(
    table: Table,
    rows: Ints,
    log_columns: Collection[str] = (),
    clip_quantiles: Floats | float = 0,
    use_reference_level: bool = False,
    monotone_columns: Collection[str] = (),
    encode_order: bool = False,
    partition: RowPartition | None = None,
) -> Encoding:
    """Learn the encoding of the table's columns from `rows`.

    `clip_quantiles` broadcasts to (2, columns): the fraction of each low and high tail to clip.
    With `use_reference_level`, a category's most frequent level gets no indicator, which an
    unpenalized fit needs. An ordered category gets cumulative indicators if it is among
    `monotone_columns`, or with `encode_order`. A `partition` shares its sums among the folds.
    """
    numbers = _create_identity_encoding(table)
    quantiles = np.broadcast_to(clip_quantiles, (2, len(table.columns)))[:, numbers.columns]
    if quantiles.any():
        bounds = compute_tail_bounds(table, rows, numbers.columns, quantiles)
        numbers = replace(numbers, bounds=np.where(quantiles > 0, bounds, numbers.bounds))
    names = [table.columns[column].name for column in numbers.columns]
    parts = [
        (index, part)
        for index, column in enumerate(table.columns)
        for part in {"category": [""], "date": list(CALENDAR_SIZES)}.get(column.kind, [])
        if not (part and column.name in monotone_columns)  # a calendar's cycle is not monotone
    ]
    logged = [index for index, name in enumerate(names) if name in log_columns]
    if logged:
        numbers = _add_log_shifts(table, rows, numbers, logged)
    is_transformed = logged or quantiles.any()  # by bounds that differ among the folds
    moments = _sum_moments(table, rows, numbers, parts, None if is_transformed else partition)
    numbers = _apply_moments(table, rows, numbers, moments)

    flag_names = [f"{names[index]} is missing" for index in numbers.flagged]
    for index in logged:
        shift = numbers.log_shifts[index]
        names[index] = f"log({shift:g}+{names[index]})" if shift else f"log({names[index]})"
    names += flag_names
    categories = []
    spans = dict(zip(numbers.columns, numbers.ranges[1] - numbers.ranges[0], strict=True))
    for (index, part), totals in zip(parts, moments.level_totals, strict=True):
        # Until a month has recurred, its indicator would only absorb the trend.
        if part == "month" and spans[index] < MIN_DAYS_FOR_MONTHS:
            continue
        column = table.columns[index]
        if column.ordered and (encode_order or column.name in monotone_columns):
            group, labels = _learn_cumulative(column, index, totals[0])
        else:
            counts = totals.max(axis=0) if table.has_integer_weights else totals[1]
            group, labels = _learn_one_hot(column, index, part, totals, counts, use_reference_level)
        categories.append(group)
        names += labels
    return Encoding(numbers, tuple(categories), tuple(names))


def encode_sparse_indicators(categories: Sequence[OneHotEncoding], x: Floats) -> Any:
    """Return the levels' features for a raw matrix, as a SciPy CSR array."""
    from scipy import sparse

    # One lookup table for all categories, as stacking sparse arrays takes longer than indexing.
    lengths, columns, values, keys = [[0]], [], [], []
    column_count = key_count = 0
    for group in categories:
        # One row for each level, then those of UNKNOWN and REFERENCE, which index from the end.
        levels = np.arange(count := len(group.frequencies))
        known = np.tril_indices(count)[1] if group.is_cumulative else levels
        lengths += [(levels * group.is_cumulative + 1).tolist(), [count, 0]]
        columns += [known + column_count, levels + column_count]
        values += [np.ones(len(known)), group.frequencies]
        keys.append(group.find_indicators(x) % (count + 2) + key_count)
        column_count, key_count = column_count + count, key_count + count + 2
    arrays = (
        np.concatenate(values),
        np.concatenate(columns),
        np.concatenate(lengths).cumsum(dtype=int),
    )
    entries = sparse.csr_array(arrays, (key_count, column_count))[np.column_stack(keys).ravel()]
    row_starts = entries.indptr[:: len(categories)].copy()
    return sparse.csr_array((entries.data, entries.indices, row_starts), (len(x), column_count))


def compute_tail_bounds(
    table: Table, rows: Ints, columns: Ints, quantiles: Floats | float
) -> Floats:
    """Return (2, columns): the values beyond which each column has those fractions of `rows`.

    They are rounded outwards, so a table that is too small for such tails keeps its range.
    """
    values = np.sort(table.take_rows(subsample_rows(rows, MAX_QUANTILE_ROWS)).T[columns])
    last = np.maximum((~np.isnan(values)).sum(axis=1) - 1, 0)
    low, high = np.broadcast_to(quantiles * last, (2, len(last))).astype(int)
    indices = np.arange(len(columns))
    bounds = np.array([values[indices, low], values[indices, last - high]])
    # A nearly constant column has all its information in the tails.
    bounds = np.where(bounds[0] < bounds[1], bounds, [values[:, 0], values[indices, last]])
    return np.where(bounds[0] < bounds[1], bounds, [[-np.inf], [np.inf]])


def _create_identity_encoding(table: Table) -> NumericEncoding:
    columns = np.flatnonzero([column.kind != "category" for column in table.columns])
    columns = columns[columns != table.exposure_index]
    unbounded = np.repeat([[-np.inf], [np.inf]], len(columns), axis=1)
    unknown = np.full(len(columns), np.nan)
    return NumericEncoding(
        columns,
        unbounded,
        unbounded,
        unknown,
        unknown,
        unknown,
        columns[:0],
        unbounded,
        columns[:0],
    )


def _add_log_shifts(
    table: Table, rows: Ints, numbers: NumericEncoding, logged: list[int]
) -> NumericEncoding:
    minima = _sum_moments(table, rows, numbers, []).low
    # Only a column with zeros needs its values, and taking them reads a large table once more.
    sampled = subsample_rows(rows, MAX_QUANTILE_ROWS) if 0 in minima[logged] else rows[:0]
    sample = table.take_rows(sampled)
    shifts, bounds = numbers.log_shifts.copy(), numbers.bounds.copy()
    for index in logged:
        minimum = minima[index] if np.isfinite(minima[index]) else 0
        column = numbers.columns[index]
        shifts[index] = compute_log_shift(table.columns[column].name, sample[:, column], minimum)
        # New rows below the training range must still have a logarithm.
        bounds[0, index] = max(bounds[0, index], minimum / 2)
    return replace(numbers, log_shifts=shifts, bounds=bounds)


def _sum_moments(
    table: Table,
    rows: Ints,
    numbers: NumericEncoding,
    sources: list[LevelSource],
    partition: RowPartition | None = None,
) -> ColumnMoments:
    summarize = partial(compute_moments, table, numbers, sources)
    if partition and (parts := partition.find_parts(rows)):
        return partition.sum_parts("moments", parts, summarize, ColumnMoments.merge)
    return reduce(ColumnMoments.merge, starmap(summarize, table.iter_blocks(rows)))


def _apply_moments(
    table: Table, rows: Ints, numbers: NumericEncoding, moments: ColumnMoments
) -> NumericEncoding:
    low, high, missing_counts = moments.low, moments.high, moments.missing_counts
    # Later dates are expected, for as long again as the training rows last, or for a year.
    is_date = np.array([table.columns[column].kind == "date" for column in numbers.columns], bool)
    horizons = np.where(is_date, np.maximum(high - low, DAYS_PER_YEAR), 0)
    return replace(
        numbers,
        ranges=np.array([low, high]),
        means=moments.means,
        standard_deviations=np.where(low < high, moments.norms / table.sum_weights(rows) ** 0.5, 0),
        flagged=np.flatnonzero(missing_counts),
        expected_ranges=np.array([low, high + horizons]),
        expected_missing=np.flatnonzero(_is_missingness_common(missing_counts, len(rows))),
    )


def _is_missingness_common(missing_counts: Floats, row_count: float) -> Mask:
    """Whether training had enough missing values for the intervals to allow for them."""
    return np.asarray(missing_counts >= min(max(10, 0.01 * row_count), 0.1 * row_count))


def _learn_one_hot(
    column: Column,
    column_index: int,
    part: str,
    totals: Floats,
    counts: Floats,
    use_reference_level: bool,
) -> tuple[OneHotEncoding, list[str]]:
    """`totals` are each slot's weight and row count, and `counts` its observations."""
    weights, is_seen = totals[0], counts > 0
    is_rare = is_seen & (counts < min(5, counts.sum() // 200))
    groups = [[slot] for slot in np.flatnonzero(is_seen & ~is_rare).tolist()]
    labels = [format_level(column, part, slot) for (slot,) in groups]
    if is_rare.any():
        groups.append(np.flatnonzero(is_rare).tolist())
        labels.append("(rare)")
    frequencies = np.array([weights[group].sum() for group in groups]) / weights.sum()
    indices = np.full(len(counts), UNKNOWN)
    encoded = list(range(len(groups)))
    if use_reference_level or len(groups) <= 2:
        indices[groups[encoded.pop(int(frequencies.argmax()))]] = REFERENCE
    for indicator, group in enumerate(encoded):
        indices[groups[group]] = indicator
    is_seen[0] &= _is_missingness_common(totals[1, :1], totals[1].sum())[0]
    prefix = f"{column.name}.{part}" if part else column.name
    names = [f"{prefix}={labels[group]}" for group in encoded]
    return OneHotEncoding(column_index, part, indices, frequencies[encoded], is_seen), names


def _learn_cumulative(
    column: Column, column_index: int, weights: Floats
) -> tuple[OneHotEncoding, list[str]]:
    """One indicator for each step between seen levels. An unseen level joins the one below it."""
    is_seen = weights > 0
    step_slots = np.flatnonzero(is_seen[RESERVED_SLOTS:])[1:] + RESERVED_SLOTS
    indices = np.searchsorted(step_slots, np.arange(len(weights)), side="right") - 1
    indices[:RESERVED_SLOTS] = UNKNOWN
    weights_above = np.cumsum(weights[::-1])[::-1]
    frequencies = weights_above[step_slots] / (weights_above[RESERVED_SLOTS] or 1)
    names = [f"{column.name}>={format_level(column, '', slot)}" for slot in step_slots]
    return OneHotEncoding(column_index, "", indices, frequencies, is_seen, True), names


def format_level(column: Column, part: str, slot: int) -> str:
    """Return the name of a `slot` of `column`, or of its calendar `part`."""
    if (index := slot - RESERVED_SLOTS) < 0:
        return "(missing)"
    if part == "weekday":
        return WEEKDAYS[index]
    return str(index + (part == "month")) if part else column.levels[index]
