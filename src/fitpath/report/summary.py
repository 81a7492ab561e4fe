"""A run's summary, for the terminal and summary.txt."""

import math
import re
import textwrap
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from fitpath.reading.table import ColumnReading, Table
from fitpath.report.text import (
    format_count,
    format_metric_name,
    format_name_list,
    format_status,
    format_table,
    format_with_error,
    shorten_name,
)
from fitpath.report.verdict import describe_drift, describe_original_scores
from fitpath.selection.choice import ROUNDING
from fitpath.settings.validation import CLASSIFICATION_METRICS, REGRESSION_METRICS
from fitpath.solvers.path import Status

if TYPE_CHECKING:
    from fitpath.experiment.result import Result

HEADING_WIDTH, LINE_WIDTH = 10, 100
MAX_LISTED_COLUMNS = 10  # a wider table is summarized by column kind
MAX_LABEL_COUNT = 10  # a target with at most this many distinct integers may be class labels
SCORE_COLUMNS = {  # headers by metric prefix; each baseline follows the score of the same rows
    "train": "training",
    "val": "validation",
    "baseline_val": "(baseline)",
    "nested": "nested",
    "time": "time-ordered",
    "test": "test",
    "baseline_test": "(baseline)",
}


def format_summary(result: Result) -> str:
    """Return the warnings, data, model, scores and notes of `result`, under side headings."""
    sections = [
        *(("Warning", _wrap(warning)) for warning in result.warnings),
        ("Data", _wrap(describe_data(result))),
        ("Columns", _describe_columns(result.table)),
        ("Model", _wrap(describe_fit(result))),
        ("Members", _list_members(result)),
        ("Kept", _wrap(describe_choice(result))),
        ("Scores", format_table(tabulate_scores(result, SCORE_COLUMNS))),
        ("Interval", _wrap(describe_coverage(result))),
        ("Original", _wrap(describe_original_scores(result))),
        ("Drift", _wrap(describe_drift(result))),
        ("Relies on", _wrap_importances(result.importances)),
        *(("Note", _wrap(note)) for note in list_notes(result)),
    ]
    return "\n".join(
        (heading if index == 0 else "").ljust(HEADING_WIDTH) + line
        for heading, lines in sections
        for index, line in enumerate(lines)
    )


def list_notes(result: Result) -> list[str]:
    """Return the distinct notes on the table and the fit of `result`."""
    notes = [*result.table.notes, *result.notes]
    notes += [] if result.reevaluation else [_check_for_labels(result.table)]
    return list(dict.fromkeys(filter(None, notes)))


def _wrap(text: str) -> list[str]:
    width = LINE_WIDTH - HEADING_WIDTH
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)


def _wrap_importances(importances: dict[str, float]) -> list[str]:
    """Break lines only between columns. textwrap does not break at a no-break space."""
    text = re.sub("(?<!%,) ", "\N{NO-BREAK SPACE}", describe_importances(importances))
    return [line.replace("\N{NO-BREAK SPACE}", " ") for line in _wrap(text)]


def describe_data(result: Result) -> str:
    """Return the table's name, the row count of each split, and the target."""
    table, train_count, test_count = result.table, len(result.train.rows), len(result.test.rows)
    weighted_count = np.count_nonzero(table.weight)
    is_gap = result.settings.validation.name == "time"  # no other rows are then held out
    row_counts = {
        "training": train_count,
        "unused" if is_gap else "validation": weighted_count - train_count - test_count,
        "test": test_count,
        "zero-weight": len(table) - weighted_count,
    }
    splits = ", ".join(f"{count:,} {split}" for split, count in row_counts.items() if count)
    target = shorten_name(table.target)
    if len(table.classes) == 2:
        positive = shorten_name(table.classes[table.positive])
        target += f" = {positive} ({(table.y == table.positive).mean():.1%} of rows)"
    elif table.classes:
        target += f" ({len(table.classes)} classes)"
    return f"{shorten_name(table.name, 60)}: {splits} rows; predicting {target}"


def _describe_columns(table: Table) -> list[str]:
    if len(table.readings) <= MAX_LISTED_COLUMNS:
        return format_table([_describe_column(reading) for reading in table.readings], "<<<<")
    text = ", ".join(
        format_count(count, kind, "categories" if kind == "category" else "")
        for kind, count in Counter(column.kind for column in table.columns).most_common()
    )
    if incomplete := [r.name for r in table.readings if r.missing and r.role == "input"]:
        text += f"; missing values in {format_name_list(incomplete, 3)}"
    if excluded := [reading.name for reading in table.readings if reading.role == "left out"]:
        text += f"; left out: {format_name_list(excluded)}"
    return _wrap(f"{text} (each is in columns.csv)")


def _describe_column(reading: ColumnReading) -> list[str]:
    missing = f"{reading.missing:,} missing" if reading.missing else ""
    details = "; ".join(filter(None, [missing, shorten_name(reading.detail, 50)]))
    return [shorten_name(reading.name), reading.role, reading.kind, details]


def describe_fit(result: Result) -> str:
    """Return the kind of model, its logged columns, its kept members, and how the fit ended."""
    model, outcome = result.description, format_status(result.status)
    if logged := result.settings.data.log:
        model += f", on the logarithm of {format_name_list(logged)}"
    match [member.name for member in result.members if member.weight]:
        case [name]:
            outcome = f"{name}, {outcome}"
        case [*names, last]:
            outcome = f"a blend of {', '.join(names)} and {last}"
            if result.status == Status.NOT_CONVERGED:
                outcome += ", one of which did not converge"
    return f"{model}: {outcome}"


def _check_for_labels(table: Table) -> str:
    """Return a note if the regression target of `table` looks like integer class labels."""
    if table.classes or len(np.unique(table.y[:1000])) > MAX_LABEL_COUNT:  # avoids a full sort
        return ""
    values = np.unique(table.y)
    if not 1 < len(values) <= min(MAX_LABEL_COUNT, len(table) / 5) or (values % 1).any():
        return ""
    return (
        f"The target has only {len(values)} values, and was fitted as a quantity. If they are "
        "labels, use model=logistic, or data.task=classification with a spline or tree model."
    )


def describe_choice(result: Result) -> str:
    """Return the kept hyperparameters, term count and threshold."""
    metrics, parts = result.metrics, []
    kept_names = [member.name for member in result.members if member.weight]
    if len(kept_names) == 1 and sum(not member.skip_reason for member in result.members) > 1:
        parts.append(f"{kept_names[0]} alone (the simplest member within noise of the best)")
    if "lam" in metrics and (metrics["lam"] or result.path):
        path_length = len(result.path.positions) if result.path else 1
        candidates = f" (of {path_length} tried)" if path_length > 1 else ""
        parts.append(f"lam {metrics['lam']:.4g}{candidates}")
    if curve := result.curve:
        chosen, last = curve.positions[[curve.chosen, -1]]
        step = metrics.get("best_step", chosen)  # the refit can converge at another step
        if step == chosen:
            parts.append(f"{curve.axis} {step:,.0f} of {last:,.0f}")
        else:
            parts.append(f"{curve.axis} {step:,.0f} in the refit ({chosen:,.0f} in the folds)")
    if (coefficients := result.coefficients) and (term_count := len(coefficients.terms) - 1):
        kept_count = coefficients.standardised[1:].any(axis=1).sum()
        nonzero_count = coefficients.values[1:].any(axis=1).sum()
        text = format_count(term_count, "term")
        if kept_count < term_count:
            text = f"{kept_count:,} of {text}"
        if nonzero_count != kept_count:  # a centered power expands into the lower powers
            text += f" in centered inputs ({nonzero_count:,} nonzero in the data's own units)"
        parts.append(text)
    if metrics.get("threshold", 0.5) != 0.5:
        parts.append(f"threshold {metrics['threshold']:.3g}")
    return ", ".join(parts)


def tabulate_members(result: Result) -> list[list[str]]:
    """Return a header and a row for each fitted member of a blend; nothing for another model."""
    rows = [
        [m.name, f"{m.weight:.0%}", format_with_error(m.score, m.standard_error)]
        for m in result.members
        if not m.skip_reason
    ]
    return rows and [["", "weight", f"validation {format_metric_name(result.metric)}"], *rows]


def describe_skipped_members(result: Result) -> list[str]:
    """Return a sentence for each member of a blend that was not fitted."""
    return [f"{m.name} was skipped: {m.skip_reason}" for m in result.members if m.skip_reason]


def _list_members(result: Result) -> list[str]:
    skipped = [line for text in describe_skipped_members(result) for line in _wrap(text)]
    return format_table(tabulate_members(result)) + skipped


def tabulate_scores(result: Result, prefixes: Iterable[str]) -> list[tuple[str, ...]]:
    """Return a header and a row for each metric, with a column for each of `prefixes` in use."""
    metrics = result.metrics
    task_metrics = CLASSIFICATION_METRICS if result.table.classes else REGRESSION_METRICS
    names = [
        name
        for name in dict.fromkeys([result.metric, *task_metrics, "cost"])
        if any(f"{prefix}_{name}" in metrics for prefix in ("train", "val", "test"))
    ]
    columns = [["", *map(format_metric_name, names)]]
    for prefix in prefixes:
        cells = [_format_score(metrics, f"{prefix}_{name}") for name in names]
        if any(cells):
            columns.append([SCORE_COLUMNS[prefix], *cells])
    return list(zip(*columns, strict=True))


def _format_score(metrics: dict[str, float], key: str) -> str:
    score, error = metrics.get(key, math.nan), metrics.get(f"{key}_se", 0)
    return format_with_error(score, error if error > ROUNDING * abs(score) else math.nan)


def describe_coverage(result: Result) -> str:
    """Return the test rows' interval coverage, or an empty string if there is none."""
    if "test_coverage" not in result.metrics:
        return ""
    return (
        f"the {result.settings.validation.coverage:.0%} intervals hold "
        f"{result.metrics['test_coverage']:.1%} of the test rows"
    )


def describe_importances(importances: dict[str, float]) -> str:
    """Return the largest of `importances`, which are descending, as percentages."""
    if len(importances) < 2:
        return ""
    largest = [(name, value) for name, value in importances.items() if value >= 0.005][:5]
    return ", ".join(f"{shorten_name(name, 24)} {value:.0%}" for name, value in largest)
