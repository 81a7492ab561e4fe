"""Giving the kept model its intervals or its threshold, from out-of-fold predictions."""

from dataclasses import replace

import numpy as np

from fitpath.experiment.result import Predictions
from fitpath.features.sampling import subsample_rows
from fitpath.inference.arrays import Ints
from fitpath.inference.intervals import Intervals, compute_scales, stabilize
from fitpath.inference.predictor import Predictor
from fitpath.reading.table import Table
from fitpath.selection.calibration import (
    choose_threshold,
    compute_band_edges,
    fit_conformal_intervals,
)
from fitpath.selection.error_scale import fit_scale_factors
from fitpath.selection.folds import get_times
from fitpath.selection.scoring import MAX_CURVE_ROWS
from fitpath.settings import Settings
from fitpath.solvers.losses import TweedieLoss
from fitpath.trainers import FitResult

MAX_CALIBRATION_ROWS, MAX_SCALE_ROWS = 1_000_000, 20_000
LATEST_FRACTION, MIN_LATEST_ROWS = 0.4, 30  # of the validation rows, for a forecast's intervals


def calibrate_predictor(
    fit: FitResult, table: Table, settings: Settings, out_of_fold: Predictions
) -> Predictor:
    """Return the predictor of `fit`, with intervals for regression or a threshold for classes."""
    indices = subsample_rows(np.arange(len(out_of_fold.rows), dtype=np.int32), MAX_CALIBRATION_ROWS)
    sample = Predictions(out_of_fold.rows[indices], out_of_fold.values[indices])
    if table.classes:
        threshold = _choose_threshold(fit, table, settings, sample)
        return replace(fit.predictor, threshold=threshold, costs=settings.model.error_costs)
    if not len(sample.rows):
        return fit.predictor
    return replace(fit.predictor, intervals=_fit_intervals(fit, table, settings, sample))


def _fit_intervals(
    fit: FitResult, table: Table, settings: Settings, out_of_fold: Predictions
) -> Intervals | None:
    rows, predictions = out_of_fold.rows, out_of_fold.values
    y, weight, transform = table.y[rows], table.weight[rows], fit.predictor.response.transform
    # A variance of mean^p is stabilized by the power 1 - p / 2.
    power = 1 - fit.loss.power / 2 if isinstance(fit.loss, TweedieLoss) else 1.0
    with np.errstate(all="ignore"):
        errors = np.abs(stabilize(y, transform, power) - stabilize(predictions, transform, power))
        # The scale factors are fitted to the errors relative to their prediction band's mean.
        bands = np.searchsorted(compute_band_edges(predictions), predictions)
        band_means = np.bincount(bands, weight * errors) / np.bincount(bands, weight)
        relative_errors = np.nan_to_num(errors / band_means[bands])
    sampled = subsample_rows(np.arange(len(rows)), MAX_SCALE_ROWS)
    factors = fit_scale_factors(
        table.columns, table.take_rows(rows[sampled]), relative_errors[sampled], weight[sampled]
    )
    if factors:
        errors /= np.concatenate([compute_scales(factors, x) for _, x in table.iter_blocks(rows)])
    used: Ints | slice = slice(None)
    if settings.validation.name == "time":
        # The latest folds are the most like the kept model: earlier ones may lack a season.
        latest = np.argsort(-get_times(table, rows), kind="stable")
        used = latest[: max(MIN_LATEST_ROWS, int(LATEST_FRACTION * len(rows)))]
    coverage = settings.validation.coverage
    intervals = fit_conformal_intervals(predictions[used], errors[used], weight[used], coverage)
    is_nonnegative = bool(min(y.min(), table.y[fit.rows].min()) >= 0)
    return intervals and replace(
        intervals, power=power, is_nonnegative=is_nonnegative, factors=factors
    )


def _choose_threshold(
    fit: FitResult, table: Table, settings: Settings, out_of_fold: Predictions
) -> float:
    requested, top_fraction = settings.model.threshold, settings.model.top_fraction
    costs = settings.model.error_costs
    if not settings.model.chooses_threshold:
        return float(requested)

    def choose(predictions: Predictions) -> float:
        rows, probabilities = predictions.rows, predictions.values[:, table.positive]
        is_positive = table.y[rows] == table.positive
        return choose_threshold(
            is_positive, probabilities, table.weight[rows], requested, top_fraction, costs
        )

    threshold = choose(out_of_fold)
    if top_fraction:
        # With few distinct probabilities, the folds' threshold may select no row of the refit.
        rows = subsample_rows(fit.rows, MAX_CURVE_ROWS)
        values = fit.predictor.predict(table.take_rows(rows))
        selected = np.average(values[:, table.positive] >= threshold, weights=table.weight[rows])
        if not 0 < selected <= 2 * top_fraction:
            return choose(Predictions(rows, values))
    return threshold
