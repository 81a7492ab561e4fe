"""Scoring a saved model on new labelled rows, without refitting it."""

import math
from dataclasses import replace

import numpy as np

from fitpath.experiment import drift
from fitpath.experiment.diagnostics import iter_score_notes
from fitpath.experiment.drift import ColumnDrift
from fitpath.experiment.effects import compute_effects
from fitpath.experiment.evaluation import (
    apply_baseline,
    compute_coverage,
    compute_mean_cost,
    fit_baseline,
    predict_rows,
    summarize_scores,
)
from fitpath.experiment.profile import MAX_ROWS, TrainingProfile, read_sample
from fitpath.experiment.result import Reevaluation, Result
from fitpath.experiment.training import normalize_weights
from fitpath.features.sampling import subsample_rows
from fitpath.inference.arrays import Ints
from fitpath.inference.errors import InputError
from fitpath.inference.predictor import Predictor
from fitpath.progress import Progress, ignore_progress
from fitpath.reading.labelled import load_labelled_table
from fitpath.reading.table import Table
from fitpath.selection.metrics import Metric
from fitpath.settings import Settings, TableSettings, ValidationSettings
from fitpath.solvers.losses import RegressionLoss
from fitpath.solvers.path import Status
from fitpath.trainers.base import list_metric_names
from fitpath.trainers.objective import compute_target_scale

MAX_SAMPLE_CELLS = 10_000_000


def evaluate_model(
    predictor: Predictor,
    profile: TrainingProfile,
    data: TableSettings,
    origin: str,
    progress: Progress = ignore_progress,
) -> Result:
    """Return the Result whose test rows are the file `data.path`. `origin` names the model."""
    table = load_labelled_table(data, predictor, profile.vector_columns, progress)
    table, loss = normalize_weights(table), profile.loss
    _check_targets(table, profile)
    rows, notes = np.flatnonzero(table.weight), []
    test = predict_rows(predictor, table, rows, progress)
    constant = profile.baseline
    if constant is None:
        constant = fit_baseline(table, rows, loss)
        notes.append(
            "The model has no training profile, so the baseline is fitted to these rows, which "
            "favors it; and a number's drift is only that of its mean."
        )
    baseline, scale = apply_baseline(constant, table, rows, loss), compute_target_scale(table)
    scorers = [Metric(name, table.positive, loss, scale) for name in list_metric_names(table, loss)]
    metrics = summarize_scores(scorers, table, 1, "test", [(test, predictor)])
    metrics |= summarize_scores(scorers, table, 1, "baseline_test", [(baseline, None)])
    metrics |= compute_coverage(predictor, table, test) | {"n_rows": len(rows)}
    if len(table.classes) == 2:
        metrics["threshold"] = predictor.threshold
    if predictor.costs:
        metrics["test_cost"] = compute_mean_cost(predictor, table, test)
    drifts = _measure_drift(predictor, profile, table, rows)
    metrics["n_drifted"] = sum(column.has_drifted for column in drifts)

    indices = {column.name: index for index, column in enumerate(table.columns)}
    ranked = [indices[name] for name in profile.importances or indices]
    used = [index for index in ranked if index not in predictor.encoding.unused_columns]
    no_predictions = predict_rows(predictor, table, rows[:0])
    validation = ValidationSettings("none" if table.key is None else "time", refit=False)
    if predictor.intervals:
        validation = replace(validation, coverage=predictor.intervals.coverage)
    result = Result(
        settings=Settings(data, validation=validation),
        table=table,
        model=predictor,
        description=f"{profile.description}, from {origin}",
        status=Status.NOT_REFITTED,
        metric=profile.metric,
        metrics={name: float(value) for name, value in metrics.items() if math.isfinite(value)},
        fold_scores=np.empty(0),
        baseline_scores=np.empty(0),
        split_digest="",
        train=no_predictions,
        out_of_fold=no_predictions,
        test=test,
        loss=loss,
        importances=profile.importances,
        effects=compute_effects(predictor, table, rows, used),
        warnings=_list_warnings(profile, table),
        reevaluation=Reevaluation(profile.scores, drifts),
    )
    return replace(result, notes=[*notes, *iter_score_notes(result, is_baseline=False)])


def _check_targets(table: Table, profile: TrainingProfile) -> None:
    if not isinstance(loss := profile.loss, RegressionLoss):
        return
    if len(invalid := np.flatnonzero(loss.find_invalid_targets(table.y) & (table.weight > 0))):
        raise InputError(
            f"The model's deviance needs a {loss.domain} target, but '{table.target}' is "
            f"{table.y[invalid[0]]:g} in row {table.get_row_number(invalid[0])}."
        )


def _list_warnings(profile: TrainingProfile, table: Table) -> list[str]:
    warnings = [
        f"The file has no column '{column.name}', which weighted the rows in training. These "
        "scores are not weighted by it, so they are not comparable with the original run's."
        for setting, column in profile.vector_columns.items()
        if setting in ("data.weight", "data.frequency") and setting not in table.vector_columns
    ]
    if table.digest == profile.data_digest:
        warnings.append("This is the file that the model was trained on: every score is too good.")
    return warnings


def _measure_drift(
    predictor: Predictor, profile: TrainingProfile, table: Table, rows: Ints
) -> list[ColumnDrift]:
    """Return the drift of each column that `profile` or the encoding knows, the largest first."""
    rows = subsample_rows(rows, min(MAX_ROWS, MAX_SAMPLE_CELLS // len(table.columns)))
    x, weight, count = table.take_rows(rows), table.weight[rows], profile.row_count
    if distributions := profile.distributions:
        columns = read_sample(table, rows, list(distributions))
        drifts = [distributions[c.name].compare(c, values, weight, count) for c, values in columns]
    else:
        drifts = drift.compare_with_encoding(predictor.encoding, table.columns, x, weight, count)
    fractions = np.average(predictor.encoding.find_outside_cells(x), axis=0, weights=weight)
    outside = {c.name: float(value) for c, value in zip(table.columns, fractions, strict=True)}
    row_counts = count, drift.count_effective_rows(weight)
    drifts = [
        replace(
            column,
            outside_fraction=outside.get(column.name, math.nan),
            has_drifted=drift.exceeds_noise(column, row_counts, len(drifts)),
        )
        for column in drifts
    ]
    return sorted(drifts, key=lambda column: (not column.has_drifted, -column.index))
