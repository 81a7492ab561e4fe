"""A classifier's reliability diagram, and its precision, recall and cost by threshold."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from fitpath.inference.arrays import Floats
from fitpath.report import marks
from fitpath.report.axes import build_linear_axis
from fitpath.report.evaluation_rows import format_class_label, get_evaluation_split
from fitpath.report.marks import BLUE, PINK, RED, SPLIT_COLORS, ErrorBand, Line, Panel, Plot

if TYPE_CHECKING:
    from fitpath.experiment.result import Result

MAX_BINS, MIN_BIN_ROWS = 10, 15
NORMAL_QUANTILE = 1.96  # for 95% intervals
THRESHOLDS = np.arange(1, 100) / 100


def build_plots(result: Result) -> Iterator[tuple[str, Plot]]:
    """Yield the "reliability" plot of `result`, and for two classes the "thresholds" plot."""
    yield "reliability", _plot_reliability(result)
    if len(result.table.classes) == 2:
        yield "thresholds", _plot_thresholds(result)


def tabulate_thresholds(result: Result) -> dict[str, Floats]:
    """Return the evaluation rows' weighted rates at THRESHOLDS and at the model's threshold.

    `cost` is the mean for a row under the model's costs, or else the fraction of errors.
    """
    table, model, (_, split) = result.table, result.model, get_evaluation_split(result)
    thresholds = np.union1d(THRESHOLDS, [model.threshold])
    reached_counts = np.searchsorted(thresholds, split.values[:, table.positive], "right")
    cells = 2 * reached_counts + (table.y[split.rows] == table.positive)
    weights = np.bincount(cells, table.weight[split.rows], 2 * len(thresholds) + 2).reshape(-1, 2)
    false_positives, true_positives = weights[::-1].cumsum(axis=0)[-2::-1].T
    false_negatives, total = weights[:, 1].cumsum()[:-1], weights.sum()
    negative_cost, positive_cost = model.costs or (1, 1)
    with np.errstate(invalid="ignore"):
        return {
            "threshold": thresholds,
            "called_share": (true_positives + false_positives) / total,
            "precision": true_positives / (true_positives + false_positives),
            "recall": true_positives / (true_positives + false_negatives),
            "cost": (negative_cost * false_negatives + positive_cost * false_positives) / total,
        }


def compute_reliability(result: Result) -> tuple[Floats, Floats, Floats]:
    """Return the mean probability, observed rate and effective row count of each quantile bin.

    The event is the positive class or, with more than two classes, the most probable one.
    """
    table, (_, split) = result.table, get_evaluation_split(result)
    has_weight = table.weight[split.rows] > 0
    rows, values = split.rows[has_weight], split.values[has_weight]
    events = np.full(len(rows), table.positive) if values.shape[1] == 2 else values.argmax(axis=1)
    probabilities, weight = values[np.arange(len(rows)), events], table.weight[rows]
    bin_count = min(MAX_BINS, max(2, len(rows) // MIN_BIN_ROWS))
    edges = np.sort(probabilities)[np.arange(1, bin_count) * len(rows) // bin_count]
    bins = np.searchsorted(edges, probabilities, "right")
    terms = 1, probabilities, table.y[rows] == events, weight
    sums = np.array([np.bincount(bins, weight * term) for term in terms])
    totals, predicted, observed, squares = sums[:, sums[0] > 0]
    return predicted / totals, observed / totals, totals**2 / squares


def _plot_reliability(result: Result) -> Plot:
    table, (split, _) = result.table, get_evaluation_split(result)
    predicted, observed, counts = compute_reliability(result)
    # Wilson's interval, which has a width even where no event was observed.
    ratio = NORMAL_QUANTILE**2 / counts
    center = (observed + ratio / 2) / (1 + ratio)
    radius = np.sqrt(ratio * observed * (1 - observed) + ratio**2 / 4) / (1 + ratio)
    low, high, color = center - radius, center + radius, SPLIT_COLORS[split]
    is_binary = len(table.classes) == 2
    event = format_class_label(table, table.positive) if is_binary else "the predicted class"
    x_axis = build_linear_axis(f"mean probability of {event}", predicted, low, high)
    y_axis = build_linear_axis("observed rate", predicted, low, high)
    bin_marks: list[marks.Mark] = [
        marks.build_diagonal_line(x_axis, "calibrated"),
        ErrorBand(predicted, low, high, color, as_bars=True),
        Line(predicted, observed, color, "bins, with 95% intervals", marker="o"),
    ]
    panel = Panel(x_axis, y_axis, bin_marks)
    return Plot(f"Reliability, {split} rows", [panel], width=4.0, height=3.4)


def _plot_thresholds(result: Result) -> Plot:
    rates, threshold = tabulate_thresholds(result), result.model.threshold
    x, x_axis = rates["threshold"], build_linear_axis("threshold", 0, 1)
    rate_axis = build_linear_axis("rate", 0, 1)
    rate_marks = [
        Line(x, rates["precision"], BLUE, "precision"),
        Line(x, rates["recall"], RED, "recall"),
        marks.build_vertical_line(threshold, rate_axis, f"chosen: {threshold:.3g}"),
    ]
    label = "mean cost" if result.model.costs else "error rate"
    cost_axis = build_linear_axis(label, 0, rates["cost"])
    cost_marks = [Line(x, rates["cost"], PINK), marks.build_vertical_line(threshold, cost_axis)]
    panels = [Panel(x_axis, rate_axis, rate_marks), Panel(x_axis, cost_axis, cost_marks)]
    title = f"Decisions by threshold, {get_evaluation_split(result)[0]} rows"
    return Plot(title, panels, width=4.0, height=1.5)
