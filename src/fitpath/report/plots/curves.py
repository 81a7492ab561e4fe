"""Scores and coefficients along a path, boosting rounds, and column importances."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fitpath.inference.arrays import Floats
from fitpath.report import axes, marks
from fitpath.report.downsampling import downsample_curve, sample_evenly
from fitpath.report.evaluation_rows import find_largest
from fitpath.report.marks import BLUE, GREY, PALETTE, SPLIT_COLORS, Line, Mark, Panel, Plot
from fitpath.report.text import shorten_name
from fitpath.selection.choice import compute_mean_and_error
from fitpath.selection.curve import Curve

if TYPE_CHECKING:
    from fitpath.experiment.result import LearningCurve, Result
    from fitpath.trainers.result import BoostingHistory, Coefficients

LAMBDA_LABEL = "penalty λ"
MAX_COEFFICIENT_PATHS = 80
MAX_BARS = 15


def build_plots(
    result: Result, curve: Curve | None, path: Curve | None
) -> Iterator[tuple[str, Plot]]:
    """Yield the plots that apply to `result`, whose downsampled curves are `curve` and `path`."""

    def label_scores(panel: Panel) -> Panel:
        prefix = "class-weighted " if result.has_weighted_curves else ""
        return replace(panel, y=replace(panel.y, label=prefix + panel.y.label))

    if curve and len(curve.positions) > 1:
        panel = label_scores(_build_curve_panel(curve, result.metrics.get("best_step")))
        yield "training_curve", Plot(f"Scores by {curve.axis}", [panel])
    if path and len(path.positions) > 1:
        yield "lambda_curve", Plot("Scores by penalty", [label_scores(_build_curve_panel(path))])
        if result.path and result.coefficients and result.coefficients.path is not None:
            yield "coefficient_paths", _plot_coefficient_paths(result.path, result.coefficients)
    panels = [
        replace(
            label_scores(_build_curve_panel(downsample_curve(each))),
            title=f"{member.name}, weight {member.weight:.0%}",
        )
        for member in result.members
        if (each := member.path or member.curve) and len(each.positions) > 1
    ]
    if panels:
        yield "members", Plot("Scores of each member", panels, len(panels), width=3.4)
    if result.rounds:
        yield "rounds", _plot_rounds(result.rounds)
    if len(result.importances) > 1 and any(result.importances.values()):
        yield "importances", _plot_importances(result.importances)
    if learning_curve := result.learning_curve:
        x_axis, x = axes.build_parameter_axis("training rows", learning_curve.sizes.astype(float))
        panel = _build_score_panel(x_axis, x, result.metric, learning_curve, as_bars=True)
        yield "learning_curve", Plot("Learning curve", [label_scores(panel)])


def _build_curve_panel(curve: Curve, best_step: float | None = None) -> Panel:
    is_path = curve.axis == "lam"
    # The refit can take more steps than the folds, so the axis spans best_step too.
    positions = curve.positions if best_step is None else np.append(curve.positions, best_step)
    x_axis, x = axes.build_parameter_axis(LAMBDA_LABEL if is_path else curve.axis, positions)
    x = x[: len(curve.positions)]
    if curve.axis == "step" and len(x) > 100:  # the first steps reduce the loss most
        x_axis = axes.build_log_axis(curve.axis, positions)
    panel = _build_score_panel(x_axis, x, curve.metric, curve, curve.test, as_bars=is_path)
    lines = [marks.build_vertical_line(x[curve.chosen], panel.y, _format_choice(curve))]
    if best_step is not None and best_step != (position := curve.positions[curve.chosen]):
        fold_label = f"chosen in the folds: {curve.axis} {position:,.0f}"
        refit_label = f"refit: {curve.axis} {best_step:,.0f} (best_step)"
        refit = marks.build_vertical_line(best_step, panel.y, refit_label, ":")
        lines = [replace(lines[0], label=fold_label), refit]
    return replace(panel, marks=[*panel.marks, *lines])


def _format_choice(curve: Curve) -> str:
    position = curve.positions[curve.chosen]
    if curve.axis == "lam":
        return f"chosen: λ = {position:.3g}"
    return f"chosen: {curve.axis} {position:,.0f}"


def _build_score_panel(
    x_axis: axes.Axis,
    x: Floats,
    metric: str,
    curve: Curve | LearningCurve,
    test: Floats | None = None,
    *,
    as_bars: bool,
) -> Panel:
    """Plot each split's mean over the folds, plus and minus one standard error."""
    splits = {"training": curve.train, "validation": curve.val}
    if test is not None:
        splits["test"] = test[None]
    score_marks: list[Mark] = []
    means, band_limits = [], []
    for name, scores in splits.items():
        if not len(scores):
            continue
        mean, error = compute_mean_and_error(scores, curve.repeats)
        means.append(mean)
        color, label = SPLIT_COLORS[name], name
        if len(scores) > 1:
            score_marks.append(marks.ErrorBand(x, mean - error, mean + error, color, "", as_bars))
            band_limits += [mean + error, np.where(error < abs(mean) / 2, mean - error, mean)]
            label += " ± s.e."
        score_marks.append(Line(x, mean, color, label, marker="o" if len(x) <= 20 else ""))
    held_out = np.concatenate(means[1:] or means)
    return Panel(x_axis, axes.build_score_axis(metric, held_out, *means, *band_limits), score_marks)


def _plot_coefficient_paths(path: Curve, coefficients: Coefficients) -> Plot:
    weights = np.asarray(coefficients.path)
    sample = sample_evenly(len(weights), 200)
    x_axis, coordinates = axes.build_parameter_axis(LAMBDA_LABEL, path.positions)
    x, magnitudes = coordinates[sample], abs(weights[path.chosen])
    # Weights can diverge as lam approaches 0, so the chosen model sets the scale.
    limit = 4 * magnitudes.max(initial=0) or np.inf
    extent = np.clip(axes.compute_extent(weights), -limit, limit)
    y_axis = axes.build_linear_axis("standardised weight", 0, extent)
    terms = find_largest(magnitudes + 1e-9 * abs(weights).max(axis=0), MAX_COEFFICIENT_PATHS)
    lines = [
        Line(x, weights[sample, term], color, shorten_name(coefficients.terms[term + 1], 24))
        for term, color in zip(terms, PALETTE, strict=False)
    ]
    if len(others := terms[len(PALETTE) :]):
        # NaN interrupts a line, so one mark draws all the other terms.
        y = np.vstack([weights[np.ix_(sample, others)], np.full(len(others), np.nan)]).T.ravel()
        label = "other terms" if len(terms) == len(magnitudes) else f"next {len(others)} terms"
        lines.insert(0, Line(np.tile(np.r_[x, np.nan], len(others)), y, GREY, label, width=0.5))
    lines.append(marks.build_vertical_line(coordinates[path.chosen], y_axis, _format_choice(path)))
    title = "Coefficient paths"
    if coefficients.values.shape[1] > 1:
        title += ", each term's in its strongest class"
    return Plot(title, [Panel(x_axis, y_axis, lines)])


def _plot_rounds(rounds: BoostingHistory) -> Plot:
    sample = sample_evenly(len(rounds.votes), 1000)
    x = (sample + 1).astype(float)
    x_axis = axes.build_linear_axis("round", x, integer_ticks=True)
    panels = []
    for label, values in (("weighted error", rounds.errors), ("vote", rounds.votes)):
        line = Line(x, values[sample], BLUE, marker="o" if len(x) <= 30 else "", width=1)
        panels.append(Panel(x_axis, axes.build_linear_axis(label, 0, values), [line]))
    return Plot("Each round's learner", panels, column_count=2, width=2.9, height=2.4)


def _plot_importances(importances: dict[str, float]) -> Plot:
    names = [name for name, importance in importances.items() if importance > 0][:MAX_BARS]
    percentages = 100 * np.array([importances[name] for name in names])
    x_axis = replace(axes.build_linear_axis("importance, %", 0, percentages), start=0)
    y_axis = axes.build_category_axis("", names, inverted=True)
    title = "Importance by column"
    if len(names) < len(importances):
        title += f", the top {len(names)} of {len(importances):,}"
    panel = Panel(x_axis, y_axis, [marks.Bars(percentages, BLUE)])
    return Plot(title, [panel], width=4.4, height=0.3 + 0.2 * len(names))
