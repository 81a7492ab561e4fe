"""Lessons on how reweighting combines weak learners into a strong one."""

from dataclasses import replace

import numpy as np

from fitpath.report import marks
from fitpath.report.lessons.base import (
    Lesson,
    LessonRun,
    Row,
    Runs,
    Series,
    build_score_panel,
    is_clearly_larger,
    require_test_scores,
)
from fitpath.report.marks import BLACK, PALETTE, DecisionRegions, Mark, Panel, Plot

LEARNER_COUNT = 5
BOUNDARY_COLORS = (BLACK, *PALETTE[2:])  # the classes have the first two colors
TABULATED_ROUNDS = (1, 10, 50, 100)


def build_svc_lesson(runs: Runs) -> Lesson:
    """Compare the first learners of `runs` that differ in model.learning_rate."""
    rows: list[Row] = []
    panels, sentences = [], []
    for run in sorted(runs, key=lambda run: -run.get_number("model.learning_rate")):
        rate, arrays = run.get_number("model.learning_rate"), run.charts.arrays
        rows += [
            {"learning_rate": rate, "round": i + 1, "error": error, "vote": arrays["votes"][i]}
            for i, error in enumerate(arrays["errors"][:LEARNER_COUNT])
        ]
        errors = arrays["errors"][:LEARNER_COUNT]
        last_learner = run.charts.plots["learners"].panels[-1]
        panels += [
            _overlay_boundaries(run, f"learning rate {rate:g}: the learners"),
            replace(last_learner, title=f"learner {len(errors)}; a point's area is its weight"),
            run.get_panel("boundary", f"the ensemble: test accuracy {run['test_accuracy']:.3f}"),
        ]
        sentences.append(
            f"At learning rate {rate:g} the error goes from {errors[0]:.2f} to {errors[-1]:.2f} in "
            f"round {len(errors)}, and the ensemble's test accuracy is {run['test_accuracy']:.3f}."
        )
    title = "Each learner fits reweighted rows, and their votes form the ensemble"
    definitions = (
        "A learner's error is the weight of the training rows that it misclassifies, which then "
        "gain weight. Its vote is its coefficient in the ensemble."
    )
    panels = [*panels[::3], *panels[1::3], *panels[2::3]]  # one column for each run
    return Lesson(
        rows, Plot(title, panels, len(runs), 3.1, 2.2), " ".join([definitions, *sentences])
    )


def _overlay_boundaries(run: LessonRun, title: str) -> Panel:
    """Return one panel with the first learners' boundaries, each labelled with its round."""
    panel = run.get_panel("boundary", title)
    overlay: list[Mark] = [mark for mark in panel.marks if isinstance(mark, marks.Scatter)]
    learner_marks = [mark for p in run.charts.plots["learners"].panels for mark in p.marks]
    grids = [mark.class_indices for mark in learner_marks if isinstance(mark, DecisionRegions)]
    # Each boundary is an array of (y, x) points, as fractions of the axes.
    boundaries = [np.argwhere(np.hypot(*np.gradient(grid))) / (len(grid) - 1) for grid in grids]
    label_points = np.empty((0, 2))
    for i, (grid, boundary) in enumerate(zip(grids, boundaries, strict=True)):
        overlay.append(DecisionRegions(grid, BOUNDARY_COLORS[i], filled=False))
        candidates = boundary[(abs(boundary - 0.5) < 0.45).all(axis=1)]
        if not len(candidates):
            continue
        # The label goes where the boundary is farthest from the others and overlaps no label.
        others = np.concatenate([*boundaries[:i], *boundaries[i + 1 :], [[9.0, 9.0]]])
        distances = np.linalg.norm(candidates[:, None] - others, axis=2).min(axis=1)
        overlaps = (np.linalg.norm(candidates[:, None] - label_points, axis=2) < 0.09).any(axis=1)
        point = candidates[(distances - overlaps).argmax()]
        label_points = np.vstack([label_points, point])
        x = panel.x.start + point[1] * (panel.x.end - panel.x.start)
        y = panel.y.start + point[0] * (panel.y.end - panel.y.start)
        overlay.append(marks.Annotation(x, y, str(i + 1), BOUNDARY_COLORS[i]))
    return replace(panel, marks=overlay)


def build_stumps_lesson(runs: Runs) -> Lesson:
    """Compare the decision boundaries of `runs` that differ in model.algorithm."""
    rows: list[Row] = []
    panels = []
    for run in sorted(runs, key=_get_algorithm):
        algorithm, errors = _get_algorithm(run), run.charts.arrays["errors"][:LEARNER_COUNT]
        rows.append(
            {"algorithm": algorithm}
            | {name: run[name] for name in ("train_accuracy", "test_accuracy")}
            | {f"error_{i + 1}": error for i, error in enumerate(errors)}
        )
        stages = run.charts.plots["stages"].panels
        panels += [replace(stage, title=f"{algorithm}, {stage.title}") for stage in stages[:-1]]
        title = f"{stages[-1].title}: test accuracy {run['test_accuracy']:.3f}"
        panels.append(run.get_panel("boundary", title))
    first_error, final_errors = rows[0]["error_1"], [1 - row["train_accuracy"] for row in rows]
    outcomes = [f"{1 - row['train_accuracy']:.1%} under {row['algorithm']}" for row in rows]
    title = _format_title("training", first_error, final_errors)
    return Lesson(
        rows,
        Plot(title, panels, len(stages), 2.1, 1.8),
        f"The first learner misclassifies {first_error:.1%} of the training rows, and the ensemble "
        f"{' and '.join(outcomes)}. Column 'error N' is the weight of the training rows that the "
        "learner of round N misclassifies. SAMME sums the learners' votes, and SAMME.R their log "
        "probabilities.",
    )


def build_hastie_lesson(runs: Runs) -> Lesson:
    """Compare the test error by round of `runs` that differ in model.algorithm."""
    rows: list[Row] = []
    series, outcomes = [], []
    for index, run in enumerate(sorted(runs, key=_get_algorithm)):
        curve, test = require_test_scores(run.charts.curve)
        if curve.metric != "accuracy":
            raise LookupError("validation.metric=accuracy")
        algorithm = _get_algorithm(run)
        points: list[Row] = [
            {"algorithm": algorithm, "rounds": int(round_count), "test_error": 1 - accuracy}
            for round_count, accuracy in zip(curve.positions, test, strict=True)
        ]
        last = points[-1]
        rows += [row for row in points if row["rounds"] in TABULATED_ROUNDS or row is last]
        series.append(Series(algorithm, points, "test_error", marks.get_color(index)))
        outcomes.append(f"{last['test_error']:.1%} ({algorithm}, {last['rounds']} rounds)")
    panel = build_score_panel("rounds", "round", "test error", series)
    first_error = rows[0]["test_error"]
    title = _format_title("test", first_error, [line.rows[-1]["test_error"] for line in series])
    text = f"The test error goes from {first_error:.1%} in round 1 to {' and '.join(outcomes)}."
    return Lesson(rows, Plot(title, [panel]), text)


def _format_title(split: str, first_error: float, final_errors: list[float]) -> str:
    if is_clearly_larger(first_error, max(final_errors)):
        return f"Weak learners add up to an ensemble with a lower {split} error"
    return f"Not every ensemble has a lower {split} error than its first learner"


def _get_algorithm(run: LessonRun) -> str:
    return run.get_param("model.algorithm")
