"""Scores that need further fits: nested folds, and the learning curve."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fitpath.experiment.calibration import calibrate_predictor
from fitpath.experiment.evaluation import (
    merge_fold_predictions,
    predict_folds,
    predict_rows,
    score_predictions,
)
from fitpath.experiment.result import LearningCurve, Predictions
from fitpath.features.design import compute_class_weights
from fitpath.features.sampling import subsample_rows
from fitpath.inference.arrays import Ints
from fitpath.inference.errors import InputError
from fitpath.inference.predictor import Predictor
from fitpath.reading.table import Table
from fitpath.selection.folds import Fold, get_times, make_folds
from fitpath.selection.scoring import MAX_CURVE_ROWS
from fitpath.trainers import FitResult, Trainer, create_trainer

LEARNING_CURVE_SIZES = 8
LATEST_FRACTION = 0.2  # of the training rows, for the time-ordered score


def refit_model(trainer: Trainer, fit: FitResult, table: Table, rows: Ints) -> FitResult:
    """Fit other `rows` at the hyperparameters of `fit`."""
    return fit.refit(rows) if fit.refit else trainer.fit(table, rows, [])


def predict_latest_rows(trainer: Trainer, fit: FitResult, table: Table) -> Predictions | None:
    """For a shuffled, dated table: refit the earlier training rows, and predict the latest."""
    if trainer.settings.validation.name in ("time", "none") or not table.date_indices:
        return None
    blocks = table.iter_blocks(fit.rows)
    days = np.concatenate([x[:, table.date_indices[0]] for _, x in blocks])
    dated_days = days[~np.isnan(days)]
    cutoff = np.quantile(dated_days, 1 - LATEST_FRACTION) if len(dated_days) else np.nan
    earlier, latest = fit.rows[days < cutoff], fit.rows[days >= cutoff]
    if len(earlier) < len(fit.rows) / 2:  # too few distinct dates, or too many missing
        return None
    try:
        predictor = refit_model(trainer, fit, table, earlier).predictor
    except InputError:  # as when the earlier rows give AdaBoost nothing to learn
        return None
    return predict_rows(predictor, table, latest)


def iter_nested_predictions(
    trainer: Trainer, table: Table, folds: Sequence[Fold]
) -> Iterator[tuple[Predictions, Predictor]]:
    """Repeat every choice inside each fold, so that its validation rows choose nothing."""
    validation = replace(trainer.settings.validation, repeats=1)
    settings = replace(trainer.settings, validation=validation)
    for number, (train, val) in enumerate(folds, 1):
        try:
            inner_folds = make_folds(table, train, validation)
            fit = create_trainer(settings).fit(table, train, inner_folds)
        except InputError as error:
            raise InputError(f"Inside fold {number} of validation.nested: {error}") from None
        predictor = fit.predictor
        if table.classes and (settings.model.chooses_threshold or settings.model.threshold != 0.5):
            out_of_fold = merge_fold_predictions(table, predict_folds(fit, table, inner_folds))
            predictor = calibrate_predictor(fit, table, settings, out_of_fold)
        yield predict_rows(predictor, table, val), predictor
        trainer.progress("nested folds", number, len(folds))


def compute_learning_curve(
    trainer: Trainer, fit: FitResult, table: Table, folds: Sequence[Fold]
) -> LearningCurve:
    """Fit the chosen hyperparameters to growing subsets of each fold's training rows.

    As along a path, the log loss is class-weighted. A subset that cannot be fitted scores NaN.
    """
    class_weight = trainer.settings.model.class_weight
    validation, metric = trainer.settings.validation, trainer.create_metric(table, fit.loss)
    is_forecast = validation.name == "time"
    folds = folds[-2:] if is_forecast else folds  # the earlier ones have fewer training rows
    largest = min(len(fold.train) for fold in folds)
    smallest = min(largest, max(5, 3 * len(table.classes), largest // 30))
    sizes = np.unique(np.geomspace(smallest, largest, LEARNING_CURVE_SIZES).round().astype(int))
    scores = np.full((2, len(folds), len(sizes)), np.nan)
    rng = np.random.default_rng(validation.seed)
    for fold, (train, val) in enumerate(folds):
        trainer.progress("learning curve", fold, len(folds))
        order = rng.permutation(train)
        if is_forecast:
            order = order[np.argsort(-get_times(table, order), kind="stable")]
        weighted = table
        if class_weight and metric.name == "log_loss":
            factors = compute_class_weights(table, train, class_weight)
            weighted = replace(table, weight=table.weight * factors[table.y.astype(int)])
        for index, size in enumerate(sizes):
            rows = np.sort(order[:size])
            with suppress(InputError):
                predictor = refit_model(trainer, fit, table, rows).predictor
                scores[:, fold, index] = [
                    score_predictions(metric, weighted, predict_rows(predictor, table, scored))
                    for scored in (subsample_rows(rows, MAX_CURVE_ROWS), val)
                ]
    return LearningCurve(sizes, scores[0], scores[1], validation.repeat_count)
