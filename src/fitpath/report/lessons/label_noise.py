"""The lesson on how wrong labels affect each kind of boosting."""

from dataclasses import replace

from fitpath.report import marks
from fitpath.report.lessons.base import (
    Lesson,
    Row,
    Runs,
    Series,
    build_score_panel,
    group_by,
    is_clearly_larger,
    require_test_scores,
)
from fitpath.report.marks import Plot


def build_label_noise_lesson(runs: Runs) -> Lesson:
    """Compare the test error of `runs` that differ in their model and in data.label_noise."""
    rows_by_noise: dict[float, Row] = {}
    by_noise, by_round = [], []
    models = group_by(runs, lambda run: run.get_param("model.name"))
    for index, (model, model_runs) in enumerate(models.items()):
        model_runs.sort(key=lambda run: run.get_number("data.label_noise"))
        rows = []
        for run in model_runs:
            noise = run.get_number("data.label_noise")
            rows.append(rows_by_noise.setdefault(noise, {"label_noise": noise}))
            rows[-1] |= {f"{model}_{s}_error": 1 - run[f"{s}_accuracy"] for s in ("train", "test")}
        curve, test = require_test_scores(model_runs[-1].charts.curve)
        if curve.metric != "accuracy":
            raise LookupError("validation.metric=accuracy")
        points = [{"round": x, "error": 1 - y} for x, y in zip(curve.positions, test, strict=True)]
        by_noise.append(Series(model, rows, f"{model}_test_error", marks.get_color(index)))
        by_round.append(Series(model, points, "error", marks.get_color(index)))

    rows = [rows_by_noise[noise] for noise in sorted(rows_by_noise)]
    first, last = rows[0], rows[-1]
    panels = [
        replace(
            build_score_panel(
                "label_noise", "fraction of wrong training labels", "test error", by_noise
            ),
            title="the final models",
        ),
        replace(
            build_score_panel("round", "round", "test error", by_round),
            title=f"with {last['label_noise']:.0%} wrong labels",
        ),
    ]
    changes, minima, has_overfitted = [], [], True
    for line, curve_line in zip(by_noise, by_round, strict=True):
        best = min(curve_line.rows, key=lambda point: point["error"])
        changes.append(f"from {first[line.column]:.1%} to {last[line.column]:.1%} for {line.label}")
        minima.append(f"{best['error']:.1%} in round {best['round']:.0f} for {line.label}")
        has_overfitted &= is_clearly_larger(last[line.column], best["error"])
    title = "Test error as more training labels are wrong"
    if has_overfitted and last["label_noise"]:
        title = "With wrong labels, later rounds raise the test error of each model"
    return Lesson(
        rows,
        Plot(title, panels, 2, 3.6),
        f"As the wrong training labels go from {first['label_noise']:.0%} to "
        f"{last['label_noise']:.0%}, the test error goes {' and '.join(changes)}. At that noise "
        f"it is lowest at {' and '.join(minima)}. The test rows keep their true labels.",
    )
