"""A classifier's confusion matrix, and its ROC and precision-recall curves."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from fitpath.inference.arrays import Floats
from fitpath.report import marks
from fitpath.report.axes import Axis, build_category_axis, build_linear_axis
from fitpath.report.evaluation_rows import (
    compute_confusion_matrix,
    count_by_threshold,
    find_largest,
    format_class_label,
    get_evaluation_split,
)
from fitpath.report.marks import GREY, PALETTE, Heatmap, Line, Mark, Panel, Plot
from fitpath.report.text import shorten_name

if TYPE_CHECKING:
    from fitpath.experiment.result import Result

MAX_CLASSES = 30


def build_plots(result: Result) -> Iterator[tuple[str, Plot]]:
    """Yield the classification plots of `result`, for its most frequent classes."""
    table, (split, _) = result.table, get_evaluation_split(result)
    counts = compute_confusion_matrix(result)
    totals = counts.sum(axis=1)
    shown = np.sort(find_largest(totals, MAX_CLASSES))
    subtitle = f"{split} rows"
    if len(shown) < len(totals):
        subtitle += f", {len(shown)} most frequent classes"
    names = [shorten_name(table.classes[index], 20) for index in shown]
    yield "confusion", _plot_confusion(counts[np.ix_(shown, shown)], totals[shown], names, subtitle)

    curves = [
        (format_class_label(table, index), _compute_rates(*count_by_threshold(result, index)[1:]))
        for index in ([table.positive] if len(totals) == 2 else shown.tolist())
        if 0 < totals[index] < totals.sum()
    ]
    if curves:
        yield "roc", _plot_roc(curves, subtitle)


def _plot_confusion(counts: Floats, totals: Floats, names: list[str], subtitle: str) -> Plot:
    fractions = counts / np.where(totals > 0, totals, 1)[:, None]
    shows_zeros = len(names) <= 8
    texts = [
        [f"{n:,.0f}" if n >= 10 else f"{n:.2g}" if n or shows_zeros else "" for n in row]
        for row in counts
    ]
    x_axis = build_category_axis("predicted", names)
    y_axis = build_category_axis("actual", names, inverted=True)
    size = min(max(2.6, 1.8 + 0.17 * len(names)), 6.4)
    # A square-root scale keeps rare errors visible.
    ticks = [0, 0.05, 0.25, 0.5, 1]
    tick_labels = [f"{tick:.0%}" for tick in ticks]
    scale = Axis("fraction of the actual class", 0, 1, np.sqrt(ticks).tolist(), tick_labels)
    heatmap = Heatmap(np.sqrt(fractions), texts, scale)
    panel = Panel(x_axis, y_axis, [heatmap])
    return Plot(f"Confusion matrix, {subtitle}", [panel], width=size, height=size)


def _compute_rates(true_positives: Floats, false_positives: Floats) -> Floats:
    """Return false positive rate, recall and precision, of shape (3, at most 501 points)."""
    false_rate, recall = false_positives / false_positives[-1], true_positives / true_positives[-1]
    precision = true_positives / (true_positives + false_positives)
    indices = np.searchsorted(false_rate + recall, np.linspace(0, 2, 500)).clip(max=len(recall) - 1)
    rates = np.array([false_rate, recall, precision])[:, np.unique(indices)]
    return np.column_stack([(0, 0, precision[0]), rates])


def _plot_roc(curves: list[tuple[str, Floats]], subtitle: str) -> Plot:
    """With more classes than colors, those of lowest average precision get the colors."""
    if len(curves) > len(PALETTE):
        curves = sorted(curves, key=lambda curve: np.trapezoid(curve[1][2], curve[1][1]))
    styles = [(color, name, 1.5) for color, (name, _) in zip(PALETTE, curves, strict=False)]
    styles += [(GREY, "others", 0.5)] * (len(curves) - len(styles))
    false_axis, true_axis, recall_axis, precision_axis = (
        build_linear_axis(label, 0, 1)
        for label in ("false positive rate", "true positive rate", "recall", "precision")
    )
    roc_marks: list[Mark] = []
    precision_marks: list[Mark] = []
    for i in sorted(range(len(curves)), key=lambda i: i < len(PALETTE)):  # grey is drawn first
        (false_rate, recall, precision), (color, label, width) = curves[i][1], styles[i]
        roc_marks.append(Line(false_rate, recall, color, label, width=width))
        # A step function, because linear interpolation overestimates precision.
        steps = recall.repeat(2)[:-1], precision.repeat(2)[1:]
        precision_marks.append(Line(*steps, color, width=width))
    roc_marks.append(marks.build_diagonal_line(false_axis, "chance"))
    if len(curves) == 1:
        precision_marks.append(marks.build_horizontal_line(precision[-1], recall_axis))
    panels = [
        Panel(false_axis, true_axis, roc_marks),
        Panel(recall_axis, precision_axis, precision_marks),
    ]
    return Plot(f"ROC and precision-recall, {subtitle}", panels, 2, width=2.8, height=2.8)
