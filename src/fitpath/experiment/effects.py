"""Partial dependence: how the mean prediction follows one column, over rows of the others."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from fitpath.features.sampling import subsample_rows
from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.encoding import RESERVED_SLOTS, compute_level_slots
from fitpath.inference.predictor import Predictor
from fitpath.reading.table import Table

QUANTILES = np.array([0, 1, *range(5, 100, 5), 99, 100]) / 100
MAX_LEVELS = 100
MAX_DISTINCT_NUMBERS = 32  # such as hours, or days of the month
MAX_SAMPLE_ROWS, MAX_SAMPLE_CELLS = 20_000, 2_000_000  # from which the values are chosen
MIN_COLUMNS, MAX_COLUMNS, MAX_COLUMN_PAIRS = 10, 100, 100_000
MIN_AVERAGED_ROWS, MAX_AVERAGED_ROWS, MAX_PREDICTIONS = 16, 200, 20_000
DAYS_PER_YEAR = 365.2425
CYCLE_DAYS = {"hour": 1, "weekday": 7, "month": DAYS_PER_YEAR}
MIN_YEARS = 3  # below which the season stays in a date's own curve


@dataclass(frozen=True)
class ColumnEffect:
    """The effect of one column, or of one calendar `part` of a date, at some of its values.

    The arrays have one column of outputs, or one for each of more than two classes.
    """

    column: int  # an index into the table's columns
    part: str  # month, weekday, hour, or empty
    values: Floats  # ascending and encoded as `Column` describes, or a part's index; NaN is last
    fractions: Floats  # of the training weight, at or near each value
    effects: Floats  # (values, outputs), on the link's scale; their mean by `fractions` is 0
    predictions: Floats  # (values, outputs): the mean prediction or probability


@dataclass(frozen=True)
class _Grid:
    column: int
    part: str
    values: Floats
    fractions: Floats
    # Maps the rows' cells (rows,) and the values (values, 1) to cells that broadcast to both.
    assign: Callable[[Floats, Floats], Floats] = lambda cells, values: values


def compute_effects(
    predictor: Predictor, table: Table, rows: Ints, columns: list[int]
) -> list[ColumnEffect]:
    """Return the effects of the first of `columns`, over a sample of the training `rows`."""
    column_count = max(1, len(table.columns))
    columns = columns[: np.clip(MAX_COLUMN_PAIRS // column_count, MIN_COLUMNS, MAX_COLUMNS)]
    if not columns:
        return []
    rows = subsample_rows(rows, min(MAX_SAMPLE_ROWS, MAX_SAMPLE_CELLS // column_count))
    x, weight = table.take_rows(rows), table.weight[rows]
    grids = [
        grid for column in columns for grid in _iter_grids(predictor, column, x[:, column], weight)
    ]
    row_count = MAX_PREDICTIONS // sum(len(grid.values) for grid in grids)
    averaged = subsample_rows(
        np.flatnonzero(weight), np.clip(row_count, MIN_AVERAGED_ROWS, MAX_AVERAGED_ROWS)
    )
    return [_evaluate_grid(predictor, grid, x[averaged], weight[averaged]) for grid in grids]


def _evaluate_grid(predictor: Predictor, grid: _Grid, x: Floats, weight: Floats) -> ColumnEffect:
    modified = np.tile(x, (len(grid.values), 1, 1))
    modified[:, :, grid.column] = grid.assign(x[:, grid.column], grid.values[:, None])
    outputs = predictor.compute_outputs(modified.reshape(-1, x.shape[1]))
    outputs = outputs.reshape(*modified.shape[:2], -1)
    predictions = np.atleast_3d(predictor.response.predict(outputs))
    if len(predictor.classes) == 2:
        predictions = predictions[..., [predictor.positive]]
    means = np.average(predictor.convert_to_link_scale(outputs), axis=1, weights=weight)
    return ColumnEffect(
        grid.column,
        grid.part,
        grid.values,
        grid.fractions,
        means - np.average(means, axis=0, weights=grid.fractions),
        np.average(predictions, axis=1, weights=weight),
    )


def _iter_grids(
    predictor: Predictor, column: int, cells: Floats, weight: Floats
) -> Iterator[_Grid]:
    is_present = ~np.isnan(cells) & (weight > 0)
    values, totals = _count_values(cells[is_present], weight[is_present])
    span = np.ptp(values) if len(values) else 0
    parts = [
        group.part
        for group in predictor.encoding.categories
        if group.column == column and group.part and len(group.frequencies)
        if span >= CYCLE_DAYS[group.part] * (MIN_YEARS if group.part == "month" else 1)
    ]
    is_category = predictor.columns[column].kind == "category"
    if is_category and not predictor.columns[column].ordered:
        frequent = np.sort(np.argsort(-totals, kind="stable")[:MAX_LEVELS])
        values, totals = values[frequent], totals[frequent]
    elif len(values) > (MAX_LEVELS if is_category else MAX_DISTINCT_NUMBERS):
        values, totals = _reduce_to_quantiles(values, totals)
    if missing_weight := weight[np.isnan(cells)].sum():
        values, totals = np.append(values, np.nan), np.append(totals, missing_weight)
    if not parts:
        yield _Grid(column, "", values, totals / weight.sum())
        return
    # Rows keep their position in the calendar's cycles, which would otherwise alias with the grid.
    period = max(CYCLE_DAYS[part] for part in parts)
    yield _Grid(column, "", values, totals / weight.sum(), partial(_shift_by_cycles, period))
    for part in parts:
        indices = compute_level_slots(cells[is_present], part) - RESERVED_SLOTS
        values, totals = _count_values(indices.astype(float), weight[is_present])
        yield _Grid(column, part, values, totals / weight.sum(), partial(_set_date_part, part))


def _count_values(cells: Floats, weight: Floats) -> tuple[Floats, Floats]:
    values, indices = np.unique(cells, return_inverse=True)
    return values, np.bincount(indices, weight, len(values))


def _reduce_to_quantiles(values: Floats, totals: Floats) -> tuple[Floats, Floats]:
    """Divide each value's weight between the two quantiles around it, which preserves the mean."""
    grid = np.unique(np.quantile(values, QUANTILES, weights=totals, method="inverted_cdf"))
    positions = np.interp(values, grid, np.arange(len(grid)))
    fractions = np.maximum(1 - abs(positions - np.arange(len(grid))[:, None]), 0)
    return grid, fractions @ totals


def _shift_by_cycles(period: float, cells: Floats, targets: Floats) -> Floats:
    """Move each date by the multiple of `period` days that brings it nearest to its target."""
    days = np.round((targets - cells) / period) * period
    if period > CYCLE_DAYS["weekday"]:
        days = np.round(days / 7) * 7
    return np.where(np.isnan(cells), targets, cells + days)


def _set_date_part(part: str, cells: Floats, indices: Floats) -> Floats:
    """Move each date so that its `part` has each of `indices`, and keep its finer parts."""
    steps = indices - (compute_level_slots(cells, part) - RESERVED_SLOTS)
    if part != "month":
        return cells + steps / (24 if part == "hour" else 1)
    middles = (np.floor(cells / DAYS_PER_YEAR) + (indices + 0.5) / 12) * DAYS_PER_YEAR
    return cells + np.round((middles - cells) / 7) * 7
