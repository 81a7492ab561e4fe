"""Lessons on overfitting and its remedies: an L2 penalty, an L1 penalty, and more data."""

from dataclasses import replace
from operator import itemgetter

import numpy as np

from fitpath.report.axes import build_category_axis, build_linear_axis
from fitpath.report.lessons.base import (
    Lesson,
    LessonRun,
    Row,
    Runs,
    Series,
    add_noise_line,
    build_score_panel,
    group_by,
    is_clearly_larger,
)
from fitpath.report.marks import BLUE, GREEN, PINK, Heatmap, Line, Panel, Plot, Scatter
from fitpath.report.text import format_number


def build_degree_lesson(runs: Runs) -> Lesson:
    """Compare `runs` that differ in model.degree."""
    runs = sorted(runs, key=lambda run: run.get_number("model.degree"))
    rows = [
        {
            "degree": int(run.get_number("model.degree")),
            **_get_errors(run),
            "parameters": int(run["n_parameters"]),
            "largest_weight": run["max_weight"],
        }
        for run in runs
    ]
    best, last = min(rows, key=itemgetter("test")), rows[-1]
    text = f"Degree {best['degree']} does best on new rows, at {format_number(best['test'])}."
    title = f"No overfitting up to degree {last['degree']}: the test error does not rise"
    if is_clearly_larger(last["test"], best["test"]):
        verb = "explodes" if last["test"] > 10 * best["test"] else "rises"
        title = f"Beyond degree {best['degree']}, the test error {verb}"
        text += (
            f" Degree {last['degree']} has a training error of {last['train']:.4f}, a test error "
            f"of {format_number(last['test'])} and weights up to "
            f"{format_number(last['largest_weight'])}"
        )
        text += ": it fits the noise." if last["train"] < best["train"] else "."
    elif last is not best:
        text += f" Degree {last['degree']} is about as good, at {format_number(last['test'])}."
    return Lesson(rows, _plot_fits(title, runs, rows, "degree", "degree"), text)


def build_ridge_lesson(runs: Runs) -> Lesson:
    """Compare `runs` that differ in model.lam."""
    runs = sorted(runs, key=lambda run: run.get_number("model.lam"))
    rows = [
        {
            "lam": run.get_number("model.lam"),
            **_get_errors(run),
            "largest_weight": run["max_weight"],
            "l2_norm": run["l2_norm"],
        }
        for run in runs
    ]
    first, best, last = rows[0], min(rows, key=itemgetter("test")), rows[-1]
    text = f"The test error is lowest at lam {best['lam']:g}: {format_number(best['test'])}."
    title = "On these rows, a penalty does not clearly lower the test error"
    if is_clearly_larger(first["test"], best["test"]):
        title = "A penalty lowers the test error of the same polynomial"
        text += (
            f" At {first['lam']:g} it is {format_number(first['test'])}, and the largest weight "
            f"is {format_number(first['largest_weight'])} in place of "
            f"{format_number(best['largest_weight'])}."
        )
    if is_clearly_larger(last["test"], best["test"]):
        text += f" Too much penalty underfits: {format_number(last['test'])} at {last['lam']:g}."
    plot = _plot_fits(title, runs, rows, "lam", "λ")
    return Lesson(rows, plot, text)


def build_sparsity_lesson(runs: Runs) -> Lesson:
    """Compare the nonzero weights of `runs` that differ in penalty, lam and solver."""
    distinct: dict[tuple[float, bool, str, str], LessonRun] = {}
    for run in sorted(runs, key=lambda run: run.get_param("training.name")):
        is_sparse = not run.charts.arrays["weights"].all()
        # Solvers that keep every power all have the same support, so only the first is shown.
        solver = run.get_param("training.name") if is_sparse else ""
        key = run.get_number("model.lam"), is_sparse, run.get_param("model.name"), solver
        distinct.setdefault(key, run)
    runs = [distinct[key] for key in sorted(distinct)]
    weights = np.array([run.charts.arrays["weights"] for run in runs])
    rows: list[Row] = [
        {
            "lam": run.get_number("model.lam"),
            "model": run.get_param("model.name"),
            "training": run.get_param("training.name"),
            "test": run["test_rmse"],
            "l1_norm": run["l1_norm"],
            "powers_kept": "all" if w.all() else " ".join(map(str, np.flatnonzero(w) + 1)),
            "status": run.summary.status,
            "weights": " ".join(f"{weight:.6g}" for weight in w[w != 0]),
        }
        for run, w in zip(runs, weights, strict=True)
    ]
    names = [f"λ = {row['lam']:g}, {row['model']}, {row['training']}" for row in rows]
    texts = [[f"{w:.2f}".replace("-", "\N{MINUS SIGN}") if w else "" for w in r] for r in weights]
    intensities = 0.1 + 0.9 * np.sqrt(abs(weights) / abs(weights).max())
    panel = Panel(
        build_category_axis("power of x", range(1, weights.shape[1] + 1)),
        build_category_axis("", names, inverted=True),
        [Heatmap(np.where(weights == 0, np.nan, intensities), texts)],
    )
    title = "Every standardised weight is nonzero"
    if not weights.all():
        title = "An L1 penalty sets standardised weights to zero"
    sentences = []
    for (model, solver), group in group_by(rows, itemgetter("model", "training")).items():
        counts = [f"{len(row['weights'].split())} at lam {row['lam']:g}" for row in group]
        sentences.append(f"Powers kept by {model} ({solver}): {', '.join(counts)}.")
    for run, row in zip(runs, rows, strict=True):
        if row["status"] == "did not converge":
            is_plain = row["training"] == "gd" and run.get_param("training.momentum") == "False"
            solver = "plain gradient descent" if is_plain else f"training={row['training']}"
            sentences.append(
                f"At lam {row['lam']:g}, {solver} did not converge, so its powers may differ from "
                "the optimum's."
            )
    plot = Plot(title, [panel], width=6, height=0.3 * len(rows) + 0.2)
    return Lesson(rows, plot, " ".join(sentences), csv_only_columns=["weights"])


def build_data_size_lesson(runs: Runs) -> Lesson:
    """Compare `runs` that differ in data.n_train and model.degree."""
    rows: list[Row] = [
        {
            "degree": int(run.get_number("model.degree")),
            "rows": int(run.get_number("data.n_train")),
            **_get_errors(run),
        }
        for run in runs
    ]
    rows.sort(key=itemgetter("degree", "rows"))
    groups = list(group_by(rows, itemgetter("degree")).values())
    low, high = groups[0], groups[-1]
    series = [
        Series(f"degree {high[0]['degree']}, training", high, "train", BLUE),
        Series(f"degree {low[0]['degree']}, test", low, "test", PINK, "--"),
        Series(f"degree {high[0]['degree']}, test", high, "test", GREEN),
    ]
    panel = build_score_panel("rows", "training rows", "rmse", series)
    # One diverged fit would compress the other scores, so it is marked on the edge.
    y_limit = min(1.5 * max(row["test"] for row in low), max(row["test"] for row in rows))
    points = [Scatter(line.x, line.y, line.color) for line in panel.marks if isinstance(line, Line)]
    panel = replace(panel, y=build_linear_axis("RMSE", 0, y_limit), marks=[*panel.marks, *points])
    fewest, most = high[0], high[-1]
    title = "More data does not clearly lower the test error here"
    if is_clearly_larger(fewest["test"], most["test"]):
        title = "More data reduces overfitting"
    text = (
        f"Degree {most['degree']} goes from a test error of {format_number(fewest['test'])} on "
        f"{fewest['rows']:,} rows to {format_number(most['test'])} on {most['rows']:,}."
    )
    if low is not high:
        text += f" Degree {low[-1]['degree']} ends at {format_number(low[-1]['test'])}."
    if is_clearly_larger(low[-1]["test"], most["test"]):
        text += " More rows do not make up for too simple a model."
    return Lesson(rows, Plot(title, [add_noise_line(panel, runs[0])]), text)


def _get_errors(run: LessonRun) -> Row:
    return {"train": run["train_rmse"], "test": run["test_rmse"]}


def _plot_fits(title: str, runs: Runs, rows: list[Row], column: str, label: str) -> Plot:
    """Plot both errors against `column`, and the fits at its first, best and last values."""
    series = [Series("training", rows, "train", BLUE), Series("test", rows, "test", GREEN)]
    errors = replace(build_score_panel(column, label, "rmse", series), title="errors")
    indices = sorted({0, rows.index(min(rows, key=itemgetter("test"))), len(rows) - 1})
    fits = [runs[i].get_panel("fit", f"{label} = {rows[i][column]:g}") for i in indices]
    y_axis = min((fit.y for fit in fits), key=lambda axis: axis.end - axis.start)
    # The 400 test rows would hide the few training rows.
    fits = [
        replace(fit, y=y_axis, marks=[m for m in fit.marks if getattr(m, "label", "") != "test"])
        for fit in fits
    ]
    return Plot(
        title, [*fits, add_noise_line(errors, runs[0])], column_count=2, width=2.9, height=1.9
    )
