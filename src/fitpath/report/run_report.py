"""One run's report.html. Its figures are embedded later, when they are rendered."""

import math
from collections.abc import Collection, Iterable, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fitpath.reading.write import write_csv
from fitpath.report import page, segments, summary
from fitpath.report.evaluation_rows import format_class_label, get_evaluation_split
from fitpath.report.page import render_details, render_row, render_table, render_text
from fitpath.report.plots.decisions import tabulate_thresholds
from fitpath.report.tables import get_readings
from fitpath.report.text import format_count, format_metric_name, format_number
from fitpath.report.verdict import describe_drift, describe_selection, describe_verdict

if TYPE_CHECKING:
    from fitpath.experiment.result import Result

FOOTER = "± gives one standard error over the folds. The run's CSV files have every digit."
MAX_EXPANDED_SEGMENTS, MAX_EXPANDED_COLUMNS, MAX_LISTED_COLUMNS = 4, 12, 500
LISTED_THRESHOLDS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
SEGMENT_STATISTICS = ("actual", "predicted", "rmse", "log_loss", "accuracy", "coverage")
# By section. A figure that is not named here is shown with the errors.
SELECTION_FIGURES = ("training_curve", "lambda_curve", "coefficient_paths", "members", "rounds")
EFFECT_FIGURES = ("importances", "effects")


def write_report(
    result: Result, title: str, figure_names: Collection[str], output_directory: Path
) -> None:
    """Write segments.csv, and report.html with slots for `figure_names`, to `output_directory`."""
    with np.errstate(all="ignore"):  # a diverged fit is reported too
        groups = segments.compute_segments(result)
    split_name, remaining = get_evaluation_split(result)[0], list(figure_names)
    write_csv([segments.tabulate_segments(groups, split_name)], output_directory / "segments.csv")

    def render_slot(*names: str) -> str:
        selected = [name for name in names if name in remaining]
        for name in selected:
            remaining.remove(name)
        return page.render_figure_slot(selected)

    sections = {
        "Scores": _render_scores(result),
        "Drift": _render_drift(result),
        "Along time": render_slot("timeline"),
        "What was read": _render_columns(result),
        "How the model was chosen": _render_selection(result)
        + render_slot(*SELECTION_FIGURES, "learning_curve"),
        "What it relies on": _render_importances(result) + render_slot(*EFFECT_FIGURES),
        "Probabilities and decisions": _render_brier_score(result)
        + render_slot("reliability", "thresholds")
        + _render_thresholds(result),
        "Errors": render_slot(*remaining),
        "Errors by segment": _render_segments(result, groups),
    }
    notes = "".join(render_text("li", note) for note in summary.list_notes(result))
    body = [
        *(render_text("p", f"Warning: {warning}", "warning") for warning in result.warnings),
        render_text("p", describe_verdict(result), "verdict"),
        notes and f'<ul class="notes">{notes}</ul>',
        *(f"<h2>{heading}</h2>{content}" for heading, content in sections.items() if content),
    ]
    text = page.render_page(title, f"<article>{''.join(body)}</article>", FOOTER)
    (output_directory / page.REPORT_FILE).write_text(text, "utf-8", "backslashreplace")


def _render_grid(header: Iterable[str], rows: Iterable[Iterable[str]], css_class: str) -> str:
    return render_table(css_class, [render_row("th", header), *(render_row("td", r) for r in rows)])


def _render_scores(result: Result) -> str:
    # The held-out scores come first, as a phone shows only the first columns.
    prefixes = ("test", "baseline_test", "val", "baseline_val", "nested", "time", "train")
    header, *scores = summary.tabulate_scores(result, prefixes)
    rows = [[cell.replace("± ", "±\N{NO-BREAK SPACE}") for cell in row] for row in scores]
    coverage = summary.describe_coverage(result)
    sentence = coverage and f"{coverage[0].upper()}{coverage[1:]}."
    return _render_grid(header, rows, "numbers scores") + render_text("p", sentence)


def _render_drift(result: Result) -> str:
    if not result.reevaluation:
        return ""
    drifts = result.reevaluation.drifts[:MAX_LISTED_COLUMNS]
    header = render_row("th", ["column", "from training to these rows", "outside range", "PSI"])
    rows = [
        render_row(
            "td",
            [d.name, d.change, _format_fraction(d.outside_fraction), f"{d.index:,.2f}"],
            "flagged" if d.has_drifted else "",
        )
        for d in drifts
    ]
    count = sum(drift.has_drifted for drift in drifts)
    content = render_text("p", describe_drift(result), "warning" if count else "")
    content += render_table("numbers drift", [header, *rows[:count]]) if count else ""
    if others := rows[count:]:
        label = f"{format_count(len(others), 'column')} without drift"
        content += render_details(label, render_table("numbers drift", [header, *others]))
    caption = (
        "PSI is the population stability index. A column has drifted if that exceeds both 0.1 and "
        "what sampling alone would give. Dates are compared only by their missing values."
    )
    return content + render_text("p", caption, "small")


def _render_columns(result: Result) -> str:
    readings = sorted(get_readings(result.table), key=lambda reading: reading.role == "input")
    rows = [
        [r.name, r.role, r.kind, f"{r.missing:,}" if r.missing else "", r.detail]
        for r in readings[:MAX_LISTED_COLUMNS]
    ]
    header = ["column", "role", "kind", "missing", "detail"]
    content = render_text("p", f"{summary.describe_data(result)}.")
    content += _render_grid(header, rows[:MAX_EXPANDED_COLUMNS], "columns")
    if others := rows[MAX_EXPANDED_COLUMNS:]:
        label = format_count(len(others), "more column")
        label += f", of {len(readings):,} in columns.csv" * (len(readings) > len(rows))
        content += render_details(label, _render_grid(header, others, "columns"))
    return content


def _render_selection(result: Result) -> str:
    model = f"The model is {summary.describe_fit(result)}."
    choice = summary.describe_choice(result)
    sentences = model, choice and f"Kept: {choice}.", describe_selection(result)
    content = "".join(render_text("p", sentence) for sentence in sentences)
    if members := summary.tabulate_members(result):
        content += _render_grid(members[0], members[1:], "numbers")
    return content + "".join(render_text("p", s) for s in summary.describe_skipped_members(result))


def _render_importances(result: Result) -> str:
    largest = summary.describe_importances(result.importances)
    return render_text("p", largest and f"Shares of what the model explains: {largest}.")


def _render_brier_score(result: Result) -> str:
    split_name = get_evaluation_split(result)[0]
    prefix = {"test": "test", "validation": "val", "training": "train"}[split_name]
    if (score := result.metrics.get(f"{prefix}_brier")) is None:
        return ""
    text = f"The Brier score of the {split_name} rows is {format_number(score)}"
    if baseline := result.metrics.get(f"baseline_{prefix}_brier"):
        text += f", against {format_number(baseline)} for the baseline"
    return render_text("p", f"{text}. It is the probabilities' mean squared error: 0 is perfect.")


def _render_thresholds(result: Result) -> str:
    table, model = result.table, result.model
    if len(table.classes) != 2:
        return ""
    costs, rates = model.costs, tabulate_thresholds(result)
    rows = [render_row("th", ["threshold", "called positive", "precision", "recall", "cost"])]
    for threshold, *fractions, cost in zip(*rates.values(), strict=True):
        if threshold in (*LISTED_THRESHOLDS, model.threshold):
            cells = [f"{threshold:.3g}", *map(_format_fraction, fractions), format_number(cost, 3)]
            rows.append(render_row("td", cells, "best" if threshold == model.threshold else ""))
    unit = "the fraction of errors, as model.costs is not set"
    if costs:
        unit = f"a row's mean, at {costs[0]:g} a false negative and {costs[1]:g} a false positive"
    caption = (
        f"Positive means {format_class_label(table, table.positive)}. The cost is {unit}. The "
        "model's own threshold is in bold; one that is chosen on these rows would "
        "have too good a score."
    )
    return render_table("numbers", rows) + render_text("p", caption, "small")


def _render_segments(result: Result, groups: Sequence[segments.Segments]) -> str:
    split_name, split = get_evaluation_split(result)
    count = int(groups[0].row_counts.sum())
    scope = "a sample of " if len(split.rows) > count == segments.MAX_ROWS else "the "
    caption = f"On {scope}{count:,} {split_name} rows. Actual and predicted values are means."
    nominal = result.model.intervals.coverage if result.model.intervals else 0
    if nominal:
        caption += f" A coverage is marked where it is clearly below {nominal:.0%}."
    tables = [_render_segment_table(group, nominal, bool(result.table.classes)) for group in groups]
    shown, others = tables[:MAX_EXPANDED_SEGMENTS], tables[MAX_EXPANDED_SEGMENTS:]
    content = render_text("p", caption, "small") + f'<div class="grid">{"".join(shown)}</div>'
    if others:
        label = format_count(len(others), "more column")
        content += render_details(label, f'<div class="grid">{"".join(others)}</div>')
    return content


def _render_segment_table(group: segments.Segments, nominal: float, is_classified: bool) -> str:
    names = [name for name in SEGMENT_STATISTICS if name in group.statistics]
    rows = [render_row("th", ["", "rows", *map(format_metric_name, names)])]
    for index, (label, count) in enumerate(zip(group.labels, group.row_counts, strict=True)):
        values = {name: float(group.statistics[name][index]) for name in names}
        cells = [
            _format_fraction(value)
            if name == "coverage" or (is_classified and name != "log_loss")
            else format_number(value, 3)
            for name, value in values.items()
        ]
        margin = 0.05 + 2 * math.sqrt(nominal * (1 - nominal) / count)
        css_class = "flagged" if values.get("coverage", 1) < nominal - margin else ""
        rows.append(render_row("td", [label, f"{count:,}", *cells], css_class))
    return f"<div><h3>{escape(group.column)}</h3>{render_table('numbers', rows)}</div>"


def _format_fraction(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.1%}"
