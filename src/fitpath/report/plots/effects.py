"""Each column's effect, against its own values."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fitpath.inference.arrays import Ints
from fitpath.inference.columns import Column
from fitpath.report import axes, marks
from fitpath.report.downsampling import sample_evenly
from fitpath.report.evaluation_rows import find_largest
from fitpath.report.marks import BLUE, LIGHT_GREY, PALETTE, Line, Mark, Panel, Plot, Scatter
from fitpath.report.row_tables import decode_effect_values
from fitpath.report.text import shorten_name

if TYPE_CHECKING:
    from fitpath.experiment.effects import ColumnEffect
    from fitpath.experiment.result import Result

MAX_PANELS, PANELS_PER_ROW = 8, 2  # a wider figure is unreadable on a phone
MAX_LEVELS, MAX_TICK_CHARACTERS = 12, 24  # that fit under a panel
TAIL_FRACTION = 0.009  # of the rows at each end of a number, whose outliers would compress the rest
MIN_CYCLE_FRACTION = 0.03  # of the largest effect's range; a smaller calendar cycle is drawn flat


def build_plots(result: Result) -> Iterator[tuple[str, Plot]]:
    """Yield the "effects" plot, unless the "fit" plot of a single input already shows the curve."""
    largest = max((np.ptp(effect.effects) for effect in result.effects), default=0)
    visible = [
        effect
        for effect in result.effects
        if not effect.part or np.ptp(effect.effects) > MIN_CYCLE_FRACTION * largest
    ]
    table, effects = result.table, visible[:MAX_PANELS]
    kinds = [column.kind for column in table.columns]
    if not effects or (kinds == ["number"] and not table.classes):
        return
    labels = [""]
    if len(table.classes) > 2:
        labels = [shorten_name(label, 20) for label in table.classes]
    ranges = sum(np.ptp(effect.effects, axis=0) for effect in effects)
    outputs = np.sort(find_largest(np.asarray(ranges), len(PALETTE)))
    contents = [
        _build_marks(table.columns[effect.column], effect, outputs, labels) for effect in effects
    ]
    y_axis = axes.build_linear_axis("", 0, *(extent for _, _, extent in contents))
    panels = [
        Panel(
            x_axis,
            replace(y_axis, label="" if index % PANELS_PER_ROW else "effect"),
            [marks.build_horizontal_line(0, x_axis, color=LIGHT_GREY), *panel_marks],
            _format_title(table.columns[effect.column], effect),
        )
        for index, (effect, (x_axis, panel_marks, _)) in enumerate(
            zip(effects, contents, strict=True)
        )
    ]
    title = f"Effect of each column on {_describe_scale(result)}"
    if len(effects) < len(visible):
        title += f", the top {len(effects)}"
    yield "effects", Plot(title, panels, min(len(panels), PANELS_PER_ROW), width=2.2, height=1.5)


def _format_title(column: Column, effect: ColumnEffect) -> str:
    suffix = effect.part and f": {effect.part}"
    if column.kind == "category" and not column.ordered and len(effect.values) > MAX_LEVELS:
        suffix = f", top {MAX_LEVELS} levels"
    return shorten_name(column.name, 28 - len(suffix)) + suffix


def _describe_scale(result: Result) -> str:
    model, target = result.model, shorten_name(result.table.target)
    if len(model.classes) == 2:
        return f"the log odds of {target} = {shorten_name(model.classes[model.positive])}"
    if model.classes:
        return f"the logits of {target}"
    return f"log({target})" if model.response.is_logarithmic else target


def _build_marks(
    column: Column, effect: ColumnEffect, outputs: Ints, labels: list[str]
) -> tuple[axes.Axis, list[Mark], tuple[float, float]]:
    """Return the x axis, a mark for each of `outputs`, and the extent of the drawn effects."""
    is_missing = np.isnan(effect.values)
    is_discrete = column.kind in ("category", "boolean") or effect.part in ("month", "weekday")
    if is_discrete:
        count = len(effect.values) if column.ordered else MAX_LEVELS
        shown = np.sort(find_largest(effect.fractions, count))
        names = [name or "(missing)" for name in decode_effect_values(column, effect)]
        x_axis = axes.build_category_axis("", [names[index] for index in shown], limit=20)
        ticks = sample_evenly(len(shown), MAX_LEVELS).tolist()
        x_axis = replace(x_axis, ticks=ticks, tick_labels=[x_axis.tick_labels[i] for i in ticks])
        x = np.arange(len(shown), dtype=float)
    else:
        cumulative = np.cumsum(effect.fractions[~is_missing]) / effect.fractions[~is_missing].sum()
        is_inner = (cumulative > TAIL_FRACTION) & (np.r_[0, cumulative[:-1]] < 1 - TAIL_FRACTION)
        shown = np.flatnonzero(is_inner) if is_inner.sum() > 2 else np.flatnonzero(~is_missing)
        x = effect.values[shown]
        x_axis = axes.build_column_axis("", Column("") if effect.part else column, x, max_dates=3)
        if sum(len(label) + 1 for label in x_axis.tick_labels) > MAX_TICK_CHARACTERS:
            x_axis = replace(x_axis, ticks=x_axis.ticks[::2], tick_labels=x_axis.tick_labels[::2])
    drawn: list[Mark] = []
    for output, color in zip(outputs, PALETTE if len(labels) > 1 else [BLUE], strict=False):
        y = effect.effects[:, output]
        if is_discrete:
            drawn.append(Scatter(x, y[shown], color, labels[output]))
            continue
        drawn.append(Line(x, y[shown], color, labels[output], marker="o" if len(x) <= 8 else ""))
        if is_missing.any():
            label = "where missing" if len(labels) == 1 else f"{labels[output]}, where missing"
            drawn.append(
                replace(marks.build_horizontal_line(y[-1], x_axis, label, color), style=":")
            )
    extent = axes.compute_extent(
        effect.effects[np.r_[shown, np.flatnonzero(is_missing)]][:, outputs]
    )
    return x_axis, drawn, extent
