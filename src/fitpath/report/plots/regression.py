"""A regression's fit and residuals."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from fitpath.inference.arrays import Floats
from fitpath.reading.builtin import compute_sine_curve
from fitpath.report import marks
from fitpath.report.axes import Axis, build_column_axis, build_linear_axis, compute_extent
from fitpath.report.downsampling import SAMPLE_SIZE, sample_points
from fitpath.report.evaluation_rows import get_evaluation_split
from fitpath.report.marks import BLACK, LIGHT_GREY, RED, SPLIT_COLORS, Line, Mark, Panel, Plot
from fitpath.report.text import shorten_name

if TYPE_CHECKING:
    from fitpath.experiment.result import Result


def build_plots(result: Result) -> Iterator[tuple[str, Plot]]:
    """Yield the "fit" and "residuals" plots of `result`."""
    table, (split, predictions) = result.table, get_evaluation_split(result)
    actual, predicted = table.y[predictions.rows], predictions.values
    target, color = shorten_name(table.target), SPLIT_COLORS[split]
    subtitle = f"{split} rows, sampled" if len(actual) > SAMPLE_SIZE else f"{split} rows"
    # Extreme predictions are drawn on the edge, so that they do not compress the others.
    low, high = compute_extent(table.y)
    span = high - low or np.inf
    extent = np.clip(compute_extent(predicted), low - span / 2, high + span / 2)

    if [column.kind for column in table.columns] in (["number"], ["date"]):
        yield "fit", _plot_fitted_curve(result)
    else:
        x_axis = build_linear_axis(f"predicted {target}", extent, actual)
        y_axis = build_linear_axis(f"actual {target}", extent, actual)
        scatter = _build_scatter(predicted, actual, x_axis, y_axis, color)
        panel = Panel(x_axis, y_axis, [scatter, marks.build_diagonal_line(x_axis)])
        yield "fit", Plot(f"Actual against predicted, {subtitle}", [panel], width=4.2, height=3.6)

    residuals = actual - predicted
    x_axis = build_linear_axis(f"predicted {target}", extent)
    extent = np.clip(compute_extent(residuals), -span, span)
    y_axis = build_linear_axis("actual \N{MINUS SIGN} predicted", 0, extent)
    scatter = _build_scatter(predicted, residuals, x_axis, y_axis, color)
    panel = Panel(x_axis, y_axis, [scatter, marks.build_horizontal_line(0, x_axis)])
    yield "residuals", Plot(f"Residuals, {subtitle}", [panel])


def _build_scatter(
    x: Floats, y: Floats, x_axis: Axis, y_axis: Axis, color: str, label: str = ""
) -> marks.Scatter:
    sample = sample_points(x, y, x_axis, y_axis)
    return marks.Scatter(x[sample], y[sample], color, label)


def _plot_fitted_curve(result: Result) -> Plot:
    table, model = result.table, result.model
    inputs = table.take_rows(np.arange(len(table)))[:, 0]
    grid = np.linspace(*compute_extent(inputs), 400)
    fitted = model.predict(grid[:, None])
    interval = () if model.intervals is None else model.predict_interval(fitted, grid[:, None])

    low, high = compute_extent(table.y)
    padding = (high - low) / 4
    extent = np.clip([fitted, *interval], low - padding, high + padding)
    x_axis = build_column_axis(shorten_name(table.columns[0].name), table.columns[0], grid)
    y_axis = build_linear_axis(shorten_name(table.target), low, high, extent)
    holdout_rows = np.setdiff1d(result.out_of_fold.rows, result.train.rows, assume_unique=True)
    splits = {"test": result.test.rows, "training": result.train.rows, "validation": holdout_rows}
    colors = SPLIT_COLORS | {"test": LIGHT_GREY}
    fit_marks: list[Mark] = [
        _build_scatter(inputs[rows], table.y[rows], x_axis, y_axis, colors[name], name)
        for name, rows in splits.items()
        if len(rows)
    ]
    if result.settings.data.name == "sine":
        fit_marks.append(Line(grid, compute_sine_curve(grid), BLACK, "true curve", "--", width=1))
    fit_marks.append(Line(grid, fitted, RED, "fit"))
    if interval:
        label = f"{result.settings.validation.coverage:.0%} interval"
        fit_marks.append(marks.ErrorBand(grid, *interval, RED, label))
    # The curve is the saved model's, which may have been fitted to the test rows too.
    is_refitted = result.settings.validation.is_refitted and len(result.train.rows) < len(table)
    title = "The saved model, refitted to all rows" if is_refitted else "The fit over the data"
    return Plot(title, [Panel(x_axis, y_axis, fit_marks)])
