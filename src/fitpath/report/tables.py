"""A run's CSV files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fitpath.reading.table import ColumnReading, Table
from fitpath.reading.write import CodedColumn, write_csv
from fitpath.report import evaluation_rows, row_tables
from fitpath.report.plots.decisions import tabulate_thresholds
from fitpath.report.row_tables import Columns
from fitpath.selection.choice import compute_mean_and_error
from fitpath.selection.curve import Curve

if TYPE_CHECKING:
    from fitpath.experiment.effects import ColumnEffect
    from fitpath.experiment.result import LearningCurve, Result
    from fitpath.trainers.result import Coefficients

DRIFT_HEADERS = {  # the attribute of ColumnDrift behind each
    "column": "name",
    "drifted": "has_drifted",
    "psi": "index",
    "outside_range": "outside_fraction",
    "change": "change",
}
TOP_FRACTIONS = np.array([1, 2, 5, *range(10, 101, 10)]) / 100


def write_tables(result: Result, output_directory: Path) -> None:
    """Write the CSV files that apply to `result` into `output_directory`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    write_csv(row_tables.iter_prediction_blocks(result), output_directory / "predictions.csv")
    if result.effects:
        blocks = (_tabulate_effect(result.table, effect) for effect in result.effects)
        write_csv(blocks, output_directory / "effects.csv")
    for name, columns in _iter_tables(result):
        write_csv([columns], output_directory / f"{name}.csv")


def get_readings(table: Table) -> Sequence[ColumnReading]:
    """Return how each column of `table` was read. A generated table has only its inputs."""
    return table.readings or [ColumnReading(c.name, "input", c.kind) for c in table.columns]


def _iter_tables(result: Result) -> Iterator[tuple[str, Columns]]:
    table, importances = result.table, result.importances
    readings = get_readings(table)
    headers = ("name", "role", "kind", "missing", "detail")
    yield "columns", {header: [getattr(r, header) for r in readings] for header in headers}
    yield "importances", {"column": list(importances), "importance": list(importances.values())}
    yield "worst_rows", row_tables.build_worst_rows(result)
    if result.reevaluation:
        drifts = result.reevaluation.drifts
        yield (
            "drift",
            {header: [getattr(d, name) for d in drifts] for header, name in DRIFT_HEADERS.items()},
        )
    if result.coefficients:
        yield "coefficients", _tabulate_coefficients(result, result.coefficients)
    for name, curve in (("curve", result.curve), ("path", result.path)):
        if curve:
            yield name, _tabulate_curve(curve)
    if learning_curve := result.learning_curve:
        scores = _tabulate_scores(result.metric, learning_curve)
        yield "learning_curve", {"rows": learning_curve.sizes, **scores}
    if rounds := result.rounds:
        numbers = np.arange(len(rounds.votes)) + 1
        yield "rounds", {"round": numbers, "error": rounds.errors, "vote": rounds.votes}
        yield "heaviest_rows", row_tables.build_heaviest_rows(result, rounds)
    if table.classes:
        counts = zip(table.classes, evaluation_rows.compute_confusion_matrix(result).T, strict=True)
        yield "confusion", {"actual": table.classes, **{f"predicted_{c}": n for c, n in counts}}
    if len(table.classes) == 2:
        yield "thresholds", tabulate_thresholds(result)
    if len(table.classes) == 2 and (gains := _tabulate_gains(result)):
        yield "gains", gains


def _tabulate_effect(table: Table, effect: ColumnEffect) -> Columns:
    column, output_count = table.columns[effect.column], effect.effects.shape[1]
    columns = {
        "column": np.full(effect.effects.size, column.name),
        "value": np.tile(row_tables.decode_effect_values(column, effect), output_count),
        "effect": effect.effects.T.ravel(),
        "prediction": effect.predictions.T.ravel(),
        "share": np.tile(effect.fractions, output_count),
        "part": np.full(effect.effects.size, effect.part),
    }
    return columns | _label_outputs(table, len(effect.values))


def _label_outputs(table: Table, row_count: int) -> Columns:
    """Return the class column for `row_count` rows of each output; none for regression."""
    labels = [table.classes[table.positive]] if len(table.classes) == 2 else table.classes
    codes = np.arange(len(labels)).repeat(row_count)
    return {"class": CodedColumn(labels, codes)} if labels else {}


def _tabulate_coefficients(result: Result, coefficients: Coefficients) -> Columns:
    output_count = coefficients.values.shape[1]
    columns: Columns = {
        "term": coefficients.terms * output_count,
        "coefficient": coefficients.values.T.ravel(),
    }
    columns |= _label_outputs(result.table, len(coefficients.terms))
    columns["standardised"] = coefficients.standardised.T.ravel()
    if coefficients.least_squares is not None:
        columns["least_squares"] = coefficients.least_squares.ravel()
    if coefficients.standard_errors is not None:
        columns["standard_error"] = coefficients.standard_errors.T.ravel()
    if tests := coefficients.wald_tests:
        columns |= {"robust_standard_error": tests.standard_errors, "p_value": tests.p_values}
        columns |= {"confidence_lower": tests.lower, "confidence_upper": tests.upper}
    if coefficients.selection_frequencies is not None:
        columns["selection_frequency"] = np.tile(coefficients.selection_frequencies, output_count)
    if coefficients.kept_share is not None:
        columns["kept_share"] = np.tile(coefficients.kept_share, output_count)
    return columns


def _tabulate_curve(curve: Curve) -> Columns:
    positions: Any = curve.positions if curve.axis == "lam" else curve.positions.astype(int)
    columns = {curve.axis: positions, **_tabulate_scores(curve.metric, curve)}
    return columns if curve.test is None else columns | {f"test_{curve.metric}": curve.test}


def _tabulate_scores(metric: str, curve: Curve | LearningCurve) -> Columns:
    columns = {f"train_{metric}": compute_mean_and_error(curve.train)[0]}
    if len(curve.val):
        columns[f"val_{metric}"], error = compute_mean_and_error(curve.val, curve.repeats)
        if len(curve.val) > 1:
            columns[f"val_{metric}_se"] = error
    return columns


def _tabulate_gains(result: Result) -> Columns:
    """Return the cumulative gains by descending probability, interpolated within tied rows."""
    thresholds, true_positives, false_positives = evaluation_rows.count_by_threshold(
        result, result.table.positive
    )
    if not true_positives.any():
        return {}
    selected = true_positives + false_positives
    row_counts = TOP_FRACTIONS * selected[-1]
    positives = np.interp(row_counts, np.r_[0, selected], np.r_[0, true_positives])
    recall = positives / true_positives[-1]
    return {
        "top_share": TOP_FRACTIONS,
        "split": [evaluation_rows.get_evaluation_split(result)[0]] * len(row_counts),
        "threshold": thresholds[np.searchsorted(selected, row_counts)],
        "rows": row_counts.round(9),
        "positives": positives.round(9),
        "precision": positives / row_counts,
        "recall": recall,
        "lift": recall / TOP_FRACTIONS,
    }
