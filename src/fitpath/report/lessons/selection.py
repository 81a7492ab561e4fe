"""Lessons on choosing a step or a penalty by validation."""

from dataclasses import replace
from operator import itemgetter

import numpy as np

from fitpath.inference.arrays import Floats
from fitpath.report import axes
from fitpath.report.downsampling import find_false_minimum
from fitpath.report.lessons.base import (
    Lesson,
    Row,
    Runs,
    group_by,
    is_clearly_larger,
    require_test_scores,
)
from fitpath.report.marks import BLACK, PINK, Line, Mark, Panel, Plot, Scatter, build_vertical_line
from fitpath.report.text import format_number
from fitpath.selection.choice import compute_mean_and_error

TABULATED_STEPS = (100, 1000, 5000, 20_000, 50_000)


def build_early_stopping_lesson(runs: Runs) -> Lesson:
    """Tabulate the scores by step of the first of `runs`."""
    run = runs[0]
    curve, test = require_test_scores(run.charts.curve)
    train, val = compute_mean_and_error(curve.train)[0], compute_mean_and_error(curve.val)[0]
    false_minimum = find_false_minimum(curve, val)
    chosen, last = curve.chosen % len(val), len(val) - 1
    steps = curve.positions.astype(int).tolist()
    notes = {index: "" for index, step in enumerate(steps) if step in TABULATED_STEPS}
    # A false minimum precedes the chosen step, with a higher validation error between them.
    has_false_minimum = (val[false_minimum:chosen] > val[false_minimum]).any()
    if has_false_minimum:
        notes[false_minimum] = "false minimum"
    notes |= {last: "last", chosen: "kept"}
    rows: list[Row] = [
        {"step": steps[i], "train": train[i], "validation": val[i], "test": test[i], "note": note}
        for i, note in sorted(notes.items())
    ]
    title = "Stopping early does not clearly lower the test error here"
    comparison = f"against {format_number(test[last])} at the last step"
    if is_clearly_larger(test[last], test[chosen]):
        title = "Stopping early acts as a penalty"
        comparison = f"{test[last] / test[chosen]:.2f} times better than the last step's"
    text = (
        f"Validation keeps step {steps[chosen]:,}, whose test error is "
        f"{format_number(test[chosen])}, {comparison}."
    )
    panel = run.get_panel("training_curve", "")
    if has_false_minimum:
        step = steps[false_minimum]
        text += (
            f" A small training.patience would stop at the false minimum of step {step:,}, "
            f"with a test error of {format_number(test[false_minimum])}."
        )
        line = build_vertical_line(step, panel.y, f"false minimum: step {step:,}", ":")
        point = Scatter(line.x[:1], val[[false_minimum]], BLACK)
        panel = replace(panel, marks=[*panel.marks, line, point])
    return Lesson(rows, Plot(title, [panel]), text)


def build_cross_validation_lesson(runs: Runs) -> Lesson:
    """Compare the lam that the folds chose with the best on the test rows, in each of `runs`.

    The table and the curves are those of the lowest data.seed; the last panel has every seed.
    """
    rows: list[Row] = []
    seed_rows: list[Row] = []
    panels = []
    first_seed = min(run.get_number("data.seed") for run in runs)
    for run in sorted(runs, key=lambda run: run.get_number("data.n_train")):
        row_count, seed = int(run.get_number("data.n_train")), int(run.get_number("data.seed"))
        path, test = require_test_scores(run.charts.path)
        val, lams = compute_mean_and_error(path.val)[0], path.positions.tolist()
        chosen, best = path.chosen % len(val), int(np.argmin(test))
        seed_rows.append(
            {"rows": row_count, "seed": seed, "lam": lams[chosen], "test": test[chosen]}
            | {"best_test": test[best], "ratio": test[chosen] / test[best]}
        )
        if seed != first_seed:
            continue
        notes = {best: "best on test, in hindsight", chosen: "picked"}
        rows += [
            {"rows": row_count, "lam": lams[i], "validation": val[i], "test": test[i]}
            | {"note": notes.get(i, "")}
            for i in reversed(range(len(val)))
        ]
        title = f"{row_count} rows, seed {seed}: picks λ = {lams[chosen]:g}"
        panel = run.get_panel("lambda_curve", title)
        line = build_vertical_line(lams[chosen], panel.y, "picked")  # one label for all panels
        panels.append(replace(panel, marks=[*panel.marks[:-1], line]))
    sentences = [
        f"With {row['rows']} rows of seed {row['seed']}, the folds pick lam {row['lam']:g} (test "
        f"{format_number(row['test'])}, against {format_number(row['best_test'])} in hindsight)."
        for row in seed_rows
        if row["seed"] == first_seed
    ]
    ratios = {
        row_count: np.array([row["ratio"] for row in group])
        for row_count, group in group_by(seed_rows, itemgetter("rows")).items()
    }
    title = "The lam that the folds pick, against the best in hindsight"
    if len(seed_rows) > len(panels):  # one seed supports no general conclusion
        panels.append(_build_seed_panel(ratios))
        sentences += [
            f"Over {len(values)} seeds of {row_count} rows, the pick's test error is "
            f"{values.min():.2f} to {values.max():.2f} times the best (median "
            f"{np.median(values):.2f})."
            for row_count, values in ratios.items()
        ]
        if is_clearly_larger(ratios[min(ratios)].mean(), ratios[max(ratios)].mean()):
            title = "Cross-validation picks lam more reliably with more rows"
    plot = Plot(title, panels, min(3, len(panels)), 2.5, 2.4)
    return Lesson(rows, plot, " ".join(sentences), extra_tables={"seeds": seed_rows})


def _build_seed_panel(ratios: dict[int, Floats]) -> Panel:
    """Plot each seed's test error ratio and their median, for each training row count."""
    seed_marks: list[Mark] = []
    for index, values in enumerate(ratios.values()):
        x = index + np.linspace(-0.25, 0.25, len(values))
        median = Line(x[[0, -1]], np.full(2, np.median(values)), BLACK, "median")
        seed_marks += [Scatter(x, values, PINK, "one seed"), median]
    x_axis = axes.build_category_axis("training rows", list(ratios))
    y_axis, _ = axes.build_parameter_axis("test RMSE: picked / best", np.r_[1, *ratios.values()])
    return Panel(x_axis, y_axis, seed_marks, "every seed")
