"""The types and helpers that the lessons share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fitpath.reading.builtin import SINE_NOISE_SD
from fitpath.report import axes
from fitpath.report.charts import Charts
from fitpath.report.leaderboard import RunSummary
from fitpath.report.marks import Line, LineStyle, Panel, Plot, build_horizontal_line
from fitpath.selection.curve import Curve

type Row = dict[str, Any]  # cells by column header

CLEAR_RATIO = 1.05  # a conclusion treats errors closer than this as equal


@dataclass(frozen=True)
class Lesson:
    """A preset's table, figure and conclusion."""

    rows: list[Row]
    plot: Plot
    conclusion: str
    csv_only_columns: Sequence[str] = ()  # too wide for a terminal
    extra_tables: dict[str, list[Row]] = field(default_factory=dict)  # by file name suffix


@dataclass(frozen=True)
class LessonRun:
    """One run of a preset. Its accessors raise LookupError for what the run lacks."""

    summary: RunSummary
    charts: Charts

    def __getitem__(self, metric: str) -> float:
        return self.summary.metrics[metric]

    def get_param(self, key: str) -> str:
        """Return the logged value of the config key `key`."""
        return self.summary.params[key]

    def get_number(self, key: str) -> float:
        """Return the value of the numeric config key `key`."""
        return float(self.get_param(key))

    def get_panel(self, plot_name: str, title: str) -> Panel:
        """Return the first panel of the plot `plot_name`, retitled `title`."""
        return replace(self.charts.plots[plot_name].panels[0], title=title)


type Runs = Sequence[LessonRun]


class Series(NamedTuple):
    """One line of a score panel: the values of `column` in `rows`."""

    label: str
    rows: Sequence[Row]
    column: str
    color: str
    style: LineStyle = "-"


def require_test_scores(curve: Curve | None) -> tuple[Curve, list[float]]:
    """Return `curve` and its test scores, or raise LookupError if it has none."""
    if curve is None or curve.test is None:
        raise LookupError("test scores along a path")
    return curve, curve.test.tolist()


def is_clearly_larger(error: float, other: float) -> bool:
    """Return whether `error` exceeds `other` by enough to support a conclusion."""
    return error > CLEAR_RATIO * other


def add_noise_line(panel: Panel, run: LessonRun) -> Panel:
    """Return the RMSE `panel` with a line at the noise SD, if that of `run`'s data is known."""
    if run.summary.params.get("data.name") != "sine":
        return panel
    line = build_horizontal_line(SINE_NOISE_SD, panel.x, f"noise SD, {SINE_NOISE_SD:g}")
    y_axis = panel.y
    if not y_axis.start < SINE_NOISE_SD < y_axis.end:
        build_axis = axes.build_log_axis if y_axis.is_log else axes.build_linear_axis
        y_axis = build_axis(y_axis.label, y_axis.bounds, SINE_NOISE_SD)
    return replace(panel, y=y_axis, marks=[*panel.marks, replace(line, style=":")])


def group_by[T](items: Iterable[T], key: Callable[[T], Any]) -> dict[Any, list[T]]:
    """Return `items` grouped by `key`, in ascending order of the keys."""
    groups: dict[Any, list[T]] = {}
    for item in sorted(items, key=key):
        groups.setdefault(key(item), []).append(item)
    return groups


def build_score_panel(x_column: str, x_label: str, metric: str, series: Sequence[Series]) -> Panel:
    """Return a panel with each of `series` against `x_column`. The last one sets the y scale."""
    x = np.unique([float(row[x_column]) for line in series for row in line.rows])
    x_axis, coordinates = axes.build_parameter_axis(x_label, x)
    lines = []
    for label, rows, column, color, style in series:
        indices = np.searchsorted(x, [row[x_column] for row in rows])
        y = np.array([row[column] for row in rows])
        marker = "o" if len(rows) <= 20 else ""
        lines.append(Line(coordinates[indices], y, color, label, style, marker))
    y_axis = axes.build_score_axis(metric, lines[-1].y, *(line.y for line in lines))
    return Panel(x_axis, y_axis, lines)
