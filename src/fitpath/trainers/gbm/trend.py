"""A linear trend in time. Trees are constant beyond their training rows, so it is fitted first."""

from dataclasses import replace

import numpy as np

from fitpath.features.sampling import subsample_rows
from fitpath.inference.arrays import Floats, Ints, Mask
from fitpath.reading.table import Table
from fitpath.selection.folds import get_times
from fitpath.settings import Settings
from fitpath.trainers.linear import RidgeTrainer

MIN_TIME_CORRELATION = 0.8  # a column of only two years has 0.87
MAX_TREND_ROWS = 20_000
TREND_LAMBDA = 1e-3


def find_time_columns(table: Table, rows: Ints) -> Mask:
    """Mark the numbers and dates that follow the time of `rows`, such as a year or a counter."""
    rows = subsample_rows(rows, MAX_TREND_ROWS)
    x, times = table.take_rows(rows), get_times(table, rows)
    is_time = np.zeros(len(table.columns), bool)
    for index, column in enumerate(table.columns):
        is_present = ~np.isnan(x[:, index])
        values, present_times = x[is_present, index], times[is_present]
        is_number = column.kind in ("number", "date") and index != table.exposure_index
        if is_number and len(values) and np.ptp(values) and np.ptp(present_times):
            is_time[index] = abs(np.corrcoef(values, present_times)[0, 1]) > MIN_TIME_CORRELATION
    return is_time


def fit_trend_slopes(settings: Settings, table: Table, rows: Ints, is_time: Mask) -> Floats:
    """Return each column's slope on the link's scale, which is 0 unless `is_time`.

    The slopes come from a linear model of every column, so that a season is not taken for a trend.
    """
    slopes = np.zeros(len(table.columns))
    if not is_time.any():
        return slopes
    model = replace(
        settings.model, degree=1, interactions=False, lam=TREND_LAMBDA, penalty_factors={}
    )
    trainer = RidgeTrainer(
        settings=replace(
            settings,
            data=replace(settings.data, clip=False),
            model=replace(model, penalty=None),
            training=replace(settings.training, name="exact"),
        )
    )
    fit = trainer.fit(table, subsample_rows(rows, MAX_TREND_ROWS), [])
    coefficients, encoding = fit.explain().coefficients, fit.predictor.encoding
    assert coefficients is not None
    by_term = dict(zip(coefficients.terms[1:], coefficients.values[1:, 0], strict=True))
    for column, name in zip(encoding.numbers.columns, encoding.names, strict=False):
        slopes[column] = by_term.get(name, 0)
    return slopes * is_time
