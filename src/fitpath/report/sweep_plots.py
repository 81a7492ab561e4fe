"""A leaderboard's figures: the ranking, and the score against the swept keys."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fitpath.inference.arrays import Floats
from fitpath.report import axes, marks
from fitpath.report.leaderboard import Leaderboard, RunSummary
from fitpath.report.marks import BLACK, BLUE, GREY, PALETTE, Line, Mark, Panel, Plot, Scatter
from fitpath.report.text import format_metric_name, format_number, shorten_name

ABSENT = "n/a"  # the value of a key that a run does not have
MAX_KEYS, MAX_VALUES, MAX_RUNS = 6, 24, 15


def build_plots(board: Leaderboard) -> Iterator[tuple[str, Plot]]:
    """Yield (file stem, plot) pairs for `board`, if it ranks at least two runs."""
    runs = board.ranked
    if len(runs) < 2:
        return
    yield "ranking", _plot_ranking(board)
    keys = _find_swept_keys(runs)
    value_counts = {key: len(_list_values(runs, key)) for key in keys}
    for key in keys:
        series_key = next((k for k in keys if k != key and value_counts[k] <= len(PALETTE)), "")
        yield f"by_{re.sub(r'[^A-Za-z0-9.]+', '_', key)}", _plot_by_key(runs, key, series_key)
    grid_keys = [key for key in keys if value_counts[key] <= MAX_VALUES]
    if len(grid_keys) > 1:
        grid_keys.sort(key=lambda key: -value_counts[key])
        yield "heat_map", _plot_heatmap(runs, *grid_keys[:2])


def _find_swept_keys(runs: Sequence[RunSummary]) -> list[str]:
    """Return the keys with several values, "*.name" first, omitting any that mirrors another."""
    keys = {key for run in runs for key in run.params}
    keys_by_pattern: dict[tuple[int, ...], str] = {}
    for key in sorted(keys, key=lambda key: (not key.endswith(".name"), key)):
        codes: dict[str, int] = {}
        pattern = tuple(codes.setdefault(run.params.get(key, ABSENT), len(codes)) for run in runs)
        if len(codes.keys() - {ABSENT}) < 2:
            continue
        if len(codes) == len(runs) > 2:  # a random search gives all its keys this one pattern
            pattern += (len(keys_by_pattern),)
        keys_by_pattern.setdefault(pattern, key)
    return list(keys_by_pattern.values())[:MAX_KEYS]


def _parse_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.inf


def _list_values(runs: Sequence[RunSummary], key: str) -> list[str]:
    values = {run.params.get(key, ABSENT) for run in runs}
    return sorted(values, key=lambda value: (value == ABSENT, _parse_number(value), value))


def _build_validation_axis(metric: str, scores: Floats, *others: Floats) -> axes.Axis:
    axis = axes.build_score_axis(metric, scores, *others)
    return replace(axis, label=f"validation {axis.label}")


def _plot_ranking(board: Leaderboard) -> Plot:
    entries = board.entries[: min(MAX_RUNS, len(board.ranked))]
    scores, errors = np.array([(entry.run.score, entry.standard_error) for entry in entries]).T
    bar_ends = np.column_stack([scores - errors, scores + errors, np.full(len(scores), np.nan)])
    x_axis = _build_validation_axis(board.metric, scores, bar_ends[errors < abs(scores) / 2])
    names = [board.format_label(entry.run) for entry in entries]
    y_axis = axes.build_category_axis("", names, inverted=True, limit=48)
    y = np.arange(len(entries), dtype=float)
    is_tied = np.array([entry.is_tied or entry.rank == 1 for entry in entries])
    plot_marks: list[Mark] = [
        Line(bar_ends.ravel().clip(x_axis.start, x_axis.end), y.repeat(3), GREY, width=1),
        Scatter(scores[is_tied], y[is_tied], BLUE, "best, or as good"),
    ]
    if not is_tied.all():
        plot_marks.append(Scatter(scores[~is_tied], y[~is_tied], BLACK, "others", "s"))
    if x_axis.start < board.baseline < x_axis.end:
        plot_marks.append(marks.build_vertical_line(board.baseline, y_axis, "trivial baseline"))
    title = "The best runs" + (", with one standard error" if np.isfinite(errors).any() else "")
    return Plot(title, [Panel(x_axis, y_axis, plot_marks)], width=4, height=0.4 + 0.2 * len(y))


def _plot_by_key(runs: Sequence[RunSummary], key: str, series_key: str) -> Plot:
    """Plot `runs` (best first), highlighting the best for each value of `key` and `series_key`."""
    x_axis, x, is_numeric = _locate_runs(runs, key)
    y = np.array([run.score for run in runs])
    plot_marks: list[Mark] = []
    is_highlighted = np.zeros(len(runs), bool)
    series_values = _list_values(runs, series_key)
    for index, value in enumerate(series_values):
        in_series = np.array([run.params.get(series_key, ABSENT) == value for run in runs])
        label, color = _format_label(series_key, value), marks.get_color(index)
        rows = np.flatnonzero(in_series & ~np.isnan(x))
        best = rows[np.unique(x[rows], return_index=True)[1]]
        if not is_numeric:
            x[rows] += 0.1 * (index - (len(series_values) - 1) / 2)
        elif 1 < len(best) <= 2 * MAX_VALUES:
            plot_marks.append(Line(x[best], y[best], color))
        if len(best):
            plot_marks.append(Scatter(x[best], y[best], color, label, "osD^vP"[index]))
        is_highlighted[best] = True
        if keyless := [
            row for row in np.flatnonzero(in_series).tolist() if key not in runs[row].params
        ]:
            label = ", ".join(filter(None, [label, _format_label(key, ABSENT)]))
            color = color if series_key else BLACK
            plot_marks.append(marks.build_horizontal_line(y[keyless[0]], x_axis, label, color))
            is_highlighted[keyless[0]] = True
    if (others := ~is_highlighted & ~np.isnan(x)).any():
        plot_marks.insert(0, Scatter(x[others], y[others], marks.LIGHT_GREY, "other runs", "."))
    # Diverged fits are drawn on the edge, so that they do not compress the other scores.
    is_near_best = abs(y - y[0]) <= 4 * abs(np.median(y) - y[0])
    y_axis = _build_validation_axis(runs[0].metric, y[is_highlighted | is_near_best])
    return Plot(f"Score by {shorten_name(key)}", [Panel(x_axis, y_axis, plot_marks)])


def _locate_runs(runs: Sequence[RunSummary], key: str) -> tuple[axes.Axis, Floats, bool]:
    """Return the axis of `key`, each run's coordinate or NaN, and whether the axis is numeric."""
    values = [value for value in _list_values(runs, key) if value != ABSENT]
    numbers = np.array([_parse_number(value) for value in values])
    if is_numeric := bool(np.isfinite(numbers).all()):
        axis, coordinates = axes.build_parameter_axis(key, numbers)
    else:
        best_values = list(dict.fromkeys(run.params.get(key) for run in runs))[:MAX_VALUES]
        values = [value for value in values if value in best_values]
        axis, coordinates = axes.build_category_axis(key, values), np.arange(float(len(values)))
    by_value = dict(zip(values, coordinates, strict=True))
    x = np.array([by_value.get(run.params.get(key, ""), np.nan) for run in runs])
    return axis, x, is_numeric


def _format_label(key: str, value: str) -> str:
    name = key.rpartition(".")[2]
    if value == ABSENT:
        return f"no {key.removesuffix('.name').rpartition('.')[2]}" if key else ""
    return shorten_name(value if name == "name" else f"{name}={value}")


def _plot_heatmap(runs: Sequence[RunSummary], x_key: str, y_key: str) -> Plot:
    columns, rows = _list_values(runs, x_key), _list_values(runs, y_key)
    if len(columns) > 10 >= len(rows):  # cells are wide, so the longer side is vertical
        x_key, y_key, columns, rows = y_key, x_key, rows, columns
    best: dict[tuple[str, str], float] = {}
    for run in runs:
        best.setdefault((run.params.get(y_key, ABSENT), run.params.get(x_key, ABSENT)), run.score)
    scores = np.array([[best.get((row, column), np.nan) for column in columns] for row in rows])
    # Intensity follows rank, not value, so that one diverged fit does not flatten the rest.
    gaps = abs(scores - runs[0].score)
    distinct_gaps = np.unique(gaps[~np.isnan(gaps)])
    intensities = (1 - np.searchsorted(distinct_gaps, gaps) / len(distinct_gaps)) ** 2
    intensities[np.isnan(gaps)] = np.nan
    texts = [[f"{s:.0e}" if abs(s) >= 1e7 else format_number(s) for s in row] for row in scores]
    x_axis = axes.build_category_axis(x_key, columns)
    y_axis = axes.build_category_axis(y_key, rows, inverted=True)
    aggregation = ", the best of each cell" if len(best) < len(runs) else ""
    title = f"Validation {format_metric_name(runs[0].metric)}{aggregation}; darker is better"
    width, height = min(max(3.6, 0.62 * len(columns)), 10), max(1.4, 0.27 * len(rows))
    return Plot(
        title, [Panel(x_axis, y_axis, [marks.Heatmap(intensities, texts)])], 1, width, height
    )
