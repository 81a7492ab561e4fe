"""Predictions and scores of fitted models."""

from collections.abc import Iterable, Sequence
from itertools import starmap

import numpy as np

from fitpath.experiment.result import Predictions
from fitpath.features.design import compute_row_offsets
from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.predictor import Predictor
from fitpath.inference.threads import run_parallel_torch, run_sequential
from fitpath.progress import Progress, create_counter, ignore_progress
from fitpath.reading.table import Table
from fitpath.selection.choice import compute_mean_and_error, weight_fold_scores
from fitpath.selection.folds import Fold, compute_fold_weights
from fitpath.selection.metrics import Batch, Metric
from fitpath.solvers.class_priors import compute_class_totals
from fitpath.solvers.losses import Loss
from fitpath.trainers import FitResult

COVERAGE_BANDS = ("low", "middle", "high")
CHUNK_ROWS = 1 << 17


def predict_rows(
    predictor: Predictor, table: Table, rows: Ints, progress: Progress = ignore_progress
) -> Predictions:
    """Predict the ascending `rows` of `table`, block by block."""
    predictions = _allocate_predictions(table, rows)
    count_rows = create_counter(progress, "predicting", len(rows))

    def predict_chunk(chunk: int) -> None:
        done = chunk * CHUNK_ROWS
        for block_rows, x in table.iter_blocks(rows[done : done + CHUNK_ROWS]):
            predictions.values[done : (done := done + len(block_rows))] = predictor.predict(x)
            count_rows(len(block_rows))

    # A block is too small to divide, and reading it takes about as long as predicting it.
    run = run_parallel_torch if predictor.module.is_thread_safe else run_sequential
    run(predict_chunk, -(-len(rows) // CHUNK_ROWS))
    return predictions


def predict_folds(fit: FitResult, table: Table, folds: Sequence[Fold]) -> list[Predictions]:
    """Return what each fold's model predicts for its validation rows."""
    pairs = zip(fit.fold_predictors, folds, strict=True)
    return [predict_rows(predictor, table, fold.val) for predictor, fold in pairs]


def merge_fold_predictions(table: Table, parts: Sequence[Predictions]) -> Predictions:
    """Return one prediction for each validated row: under repeats, that of the first."""
    is_validated = np.zeros(len(table), dtype=bool)
    for part in parts:
        is_validated[part.rows] = True
    merged = _allocate_predictions(table, np.arange(len(table), dtype=np.int32)[is_validated])
    for part in reversed(parts):
        merged.values[np.searchsorted(merged.rows, part.rows)] = part.values
    return merged


def predict_baseline(table: Table, split: Fold, loss: Loss | None) -> Predictions:
    """Predict the held-out rows by the training rows' mean, or by their classes' frequencies."""
    return apply_baseline(fit_baseline(table, split.train, loss), table, split.val, loss)


def fit_baseline(table: Table, rows: Ints, loss: Loss | None) -> Floats:
    """Return the classes' frequencies in `rows`, or (1,): their mean, or a deviance's intercept."""
    has_deviance = loss is not None and loss.default_metric == "deviance"
    if not (table.classes or has_deviance):
        return np.array([table.sum_weights(rows, table.y) / table.sum_weights(rows)])
    y, weight = table.y[rows], table.weight[rows]
    if loss and has_deviance:
        return loss.fit_null_model(y, weight, compute_row_offsets(table, rows))
    totals = compute_class_totals(y, weight, len(table.classes))
    return np.asarray(totals / totals.sum())


def apply_baseline(constant: Floats, table: Table, rows: Ints, loss: Loss | None) -> Predictions:
    """Predict `rows` by the `constant` that `fit_baseline` returned for `loss`."""
    if loss and loss.default_metric == "deviance":
        offsets = compute_row_offsets(table, rows)
        outputs = constant + (np.zeros(len(rows)) if offsets is None else offsets)[:, None]
        return Predictions(rows, loss.link.invert(outputs))
    shape = (len(rows), len(constant)) if table.classes else (len(rows),)
    return Predictions(rows, np.broadcast_to(constant, shape))


def score_predictions(
    metric: Metric, table: Table, predictions: Predictions, predictor: Predictor | None = None
) -> float:
    """Return `metric` of `predictions`. Accuracies follow the threshold of `predictor`."""

    def create_batch(rows: Ints, values: Floats) -> Batch:
        if predictor and metric.name.endswith("accuracy"):
            values = np.eye(len(table.classes))[predictor.predict_class_indices(values)]
        return Batch(table.y[rows], table.weight[rows], values[None])

    batches = starmap(create_batch, predictions.iter_blocks())
    return float(metric.score(batches)[0])


def score_parts(
    metrics: Sequence[Metric], table: Table, parts: Iterable[tuple[Predictions, Predictor | None]]
) -> Floats:
    """Return (parts, metrics) scores, adjusted so that each part counts by its rows' weight."""
    scores, row_sets = [], []
    for predictions, predictor in parts:
        if len(predictions.rows):
            scores.append(
                [score_predictions(each, table, predictions, predictor) for each in metrics]
            )
            row_sets.append(predictions.rows)
    fold_weights = compute_fold_weights(table, row_sets)
    return weight_fold_scores(np.reshape(scores, (-1, len(metrics))), fold_weights)


def summarize_scores(
    metrics: Sequence[Metric],
    table: Table,
    repeat_count: int,
    prefix: str,
    parts: Iterable[tuple[Predictions, Predictor | None]],
) -> dict[str, float]:
    """Return each metric's mean over `parts` as PREFIX_METRIC, and its standard error."""
    means, errors = compute_mean_and_error(score_parts(metrics, table, parts), repeat_count)
    summary: dict[str, float] = {}
    for metric, mean, error in zip(metrics, means, errors, strict=True):
        summary |= {f"{prefix}_{metric.name}": mean, f"{prefix}_{metric.name}_se": error}
    return summary


def compute_mean_cost(predictor: Predictor, table: Table, predictions: Predictions) -> float:
    """Return the cost of a row's error under `predictor.costs`, averaged over `predictions`."""
    assert predictor.costs is not None
    y = table.y[predictions.rows]
    is_wrong = predictor.predict_class_indices(predictions.values) != y
    costs = np.where(y == table.positive, *predictor.costs) * is_wrong
    return float(np.average(costs, weights=table.weight[predictions.rows]))


def predict_intervals(predictor: Predictor, table: Table, predictions: Predictions) -> Floats:
    """Return (2, rows): the lower and upper bounds of `predictions`."""
    bounds, done = np.empty((2, len(predictions.rows))), 0
    for rows, x in table.iter_blocks(predictions.rows):
        block = slice(done, done := done + len(rows))
        bounds[:, block] = predictor.predict_interval(predictions.values[block], x)
    return bounds


def compute_coverage(predictor: Predictor, table: Table, test: Predictions) -> dict[str, float]:
    """Return the fraction of test rows inside their intervals, overall and by tercile."""
    if predictor.intervals is None or not len(test.rows):
        return {}
    lower, upper = predict_intervals(predictor, table, test)
    y, weight = table.y[test.rows], table.weight[test.rows]
    is_covered = (lower <= y) & (y <= upper)
    metrics: dict[str, float] = {
        "test_coverage": np.average(is_covered, weights=weight),
        "test_interval_width": np.average(upper - lower, weights=weight),
    }
    for band, rows in zip(COVERAGE_BANDS, np.array_split(np.argsort(test.values), 3), strict=True):
        if len(rows):
            metrics[f"test_coverage_{band}"] = np.average(is_covered[rows], weights=weight[rows])
    return metrics


def _allocate_predictions(table: Table, rows: Ints) -> Predictions:
    shape = (len(rows), len(table.classes)) if table.classes else (len(rows),)
    return Predictions(rows, np.empty(shape))
