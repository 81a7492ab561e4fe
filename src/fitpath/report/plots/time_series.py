"""Actual and predicted values along time."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from fitpath.inference.arrays import Floats
from fitpath.inference.columns import Column
from fitpath.report.axes import build_column_axis, build_linear_axis
from fitpath.report.evaluation_rows import format_class_label, get_evaluation_split
from fitpath.report.marks import BLACK, SPLIT_COLORS, Line, Panel, Plot
from fitpath.report.text import shorten_name
from fitpath.report.timeline import find_time_column, read_times

if TYPE_CHECKING:
    from fitpath.experiment.result import Result

MAX_PERIODS = 200
MIN_CLASSIFIED_ROWS = 20  # in a mean period, for a rate to be meaningful
PERIOD_DAYS = {"hour": 1 / 24, "day": 1, "week": 7, "30 days": 30, "365 days": 365}


def build_plots(result: Result) -> Iterator[tuple[str, Plot]]:
    """Yield the "timeline" plot, if the evaluation rows of `result` have several times."""
    table, model, (split_name, split) = result.table, result.model, get_evaluation_split(result)
    if not (column := find_time_column(result)):
        return
    times = read_times(result, split.rows)
    is_shown = ~np.isnan(times) & (table.weight[split.rows] > 0)
    times, rows, predicted = times[is_shown], split.rows[is_shown], split.values[is_shown]
    if not len(times) or times.min() == times.max():
        return
    actual, label, max_count = table.y[rows], shorten_name(table.target), MAX_PERIODS
    if table.classes:
        max_count = min(MAX_PERIODS, max(3, len(rows) // MIN_CLASSIFIED_ROWS))
        is_binary = len(table.classes) == 2
        events = table.positive if is_binary else predicted.argmax(axis=1)
        actual, predicted = 1.0 * (actual == events), predicted[np.arange(len(rows)), events]
        label = f"rate of {format_class_label(table, model.positive)}" if is_binary else "accuracy"
    periods, period_name = _assign_periods(column, times, max_count)
    indices, weight = np.unique(periods, return_inverse=True)[1], table.weight[rows]
    x, actual, predicted = (
        np.bincount(indices, weight * values) / np.bincount(indices, weight)
        for values in (times, actual, predicted)
    )
    marker = "o" if len(x) <= 30 else ""
    lines = [
        Line(x, actual, BLACK, "actual", marker=marker, width=1),
        Line(x, predicted, SPLIT_COLORS[split_name], "predicted", marker=marker),
    ]
    x_axis = build_column_axis(shorten_name(column.name), column, x)
    panel = Panel(x_axis, build_linear_axis(label, actual, predicted), lines)
    means = f", means by {period_name}" if len(x) < len(rows) else ""
    yield "timeline", Plot(f"Along time, {split_name} rows{means}", [panel], width=4.6)


def _assign_periods(column: Column, times: Floats, max_count: int) -> tuple[Floats, str]:
    """Return each row's period, of which there are about `max_count` at most, and their name."""
    if len(np.unique(times)) <= max_count:
        return times, "date" if column.kind == "date" else shorten_name(column.name, 16)
    min_length = np.ptp(times) / max_count
    for name, days in PERIOD_DAYS.items() if column.kind == "date" else ():
        if days >= min_length:
            return np.floor(times / days + 1e-6), name
    return np.floor((times - times.min()) / min_length), "period"
