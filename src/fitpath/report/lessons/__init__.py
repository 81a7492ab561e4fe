"""The reference experiments' tables, figures and conclusions, built from their runs."""

import textwrap
from collections.abc import Callable
from pathlib import Path

from fitpath.reading.write import write_csv
from fitpath.report.charts import Charts, write_figures
from fitpath.report.leaderboard import RunSummary
from fitpath.report.lessons import boosting, label_noise, regularization, selection
from fitpath.report.lessons.base import Lesson, LessonRun, Row, Runs
from fitpath.report.text import format_table
from fitpath.settings.checks import require_choice

LESSONS: dict[str, Callable[[Runs], Lesson]] = {
    "degree": regularization.build_degree_lesson,
    "ridge": regularization.build_ridge_lesson,
    "sparsity": regularization.build_sparsity_lesson,
    "data_size": regularization.build_data_size_lesson,
    "early_stopping": selection.build_early_stopping_lesson,
    "cross_validation": selection.build_cross_validation_lesson,
    "boosted_svc": boosting.build_svc_lesson,
    "boosted_stumps": boosting.build_stumps_lesson,
    "hastie": boosting.build_hastie_lesson,
    "label_noise": label_noise.build_label_noise_lesson,
}


def write_lesson(name: str, runs: list[tuple[RunSummary, Charts]], output_directory: Path) -> str:
    """Write NAME.csv and NAME.png for `runs` into `output_directory`; return the text to print."""
    require_choice("lesson", name, LESSONS)
    try:
        lesson = LESSONS[name]([LessonRun(*run) for run in runs])
    except (LookupError, ValueError) as error:
        # An override can remove what the lesson reads, and the runs are still valid.
        return f"These runs lack what the lesson '{name}' needs ({error}), so it has no table."
    write_figures({name: lesson.plot}, output_directory)
    columns = _write_table(lesson.rows, output_directory / f"{name}.csv")
    for suffix, rows in lesson.extra_tables.items():
        _write_table(rows, output_directory / f"{name}_{suffix}.csv")
    headers = [header for header in columns if header not in lesson.csv_only_columns]
    cells = [[_format_cell(header, row.get(header)) for header in headers] for row in lesson.rows]
    alignments = "".join("<" if isinstance(columns[h][0], str) else ">" for h in headers)
    table = format_table([[header.replace("_", " ") for header in headers], *cells], alignments)
    return "\n".join([lesson.plot.title, "", *table, "", *textwrap.wrap(lesson.conclusion, 100)])


def _write_table(rows: list[Row], path: Path) -> dict[str, list[object]]:
    headers = dict.fromkeys(header for row in rows for header in row)
    columns: dict[str, list[object]] = {h: [row.get(h) for row in rows] for h in headers}
    write_csv([columns], path)
    return columns


def _format_cell(header: str, value: object) -> str:
    if not isinstance(value, float):
        return "" if value is None else str(value)
    if header in ("lam", "learning_rate", "label_noise"):
        return f"{value:g}"
    decimals = 6 if header.startswith(("error", "vote")) else 4 if abs(value) < 100 else 2
    return f"{value:.{decimals}f}"
