"""The loss that `model.objective` names, and the constraints that name columns."""

from collections.abc import Mapping

import numpy as np

from fitpath.features.design import Design, DesignConfig
from fitpath.features.sampling import subsample_rows
from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.errors import InputError, format_suggestion
from fitpath.inference.links import IdentityLink
from fitpath.inference.response import compute_safe_scale
from fitpath.reading.table import Table
from fitpath.settings import Settings
from fitpath.solvers.losses import (
    GammaLoss,
    HuberLoss,
    LogLoss,
    Loss,
    PoissonLoss,
    RegressionLoss,
    SquaredLoss,
    TweedieLoss,
)

HUBER_EFFICIENCY_DELTA = 1.345  # in standard deviations: 95% efficiency under normal noise
MAD_TO_SD = 1.4826
MAX_PILOT_CELLS, MIN_PILOT_ROWS, PILOT_ITERATIONS = 200_000, 200, 10


def create_loss(objective: str, settings: Settings, table: Table, rows: Ints) -> Loss:
    """Return that loss for `table`, after checking its targets. `rows` may set Huber's delta."""
    model = settings.model
    if table.classes:
        return LogLoss(len(table.classes))
    loss: RegressionLoss
    match objective:
        case "squared":
            return SquaredLoss()
        case "huber" if model.delta == "auto":
            loss = HuberLoss(_estimate_huber_delta(settings, table, rows))
        case "huber":
            loss = HuberLoss(model.delta)
        case "tweedie":
            loss = TweedieLoss(model.power)
        case _:
            loss = PoissonLoss() if objective == "poisson" else GammaLoss()
    if compute_target_scale(table) != 1:
        raise InputError(f"'{table.target}' is too small or large for model.objective={objective}.")
    if table.target in settings.data.log:
        raise InputError(
            f"model.objective={objective} models '{table.target}' itself: take it out of "
            "data.log, or use model.objective=squared."
        )
    if (is_invalid := loss.find_invalid_targets(table.y) & (table.weight > 0)).any():
        index = int(is_invalid.argmax())
        hint = " model.objective=tweedie allows zeros." if table.y[index] == 0 else ""
        raise InputError(
            f"model.objective={objective} needs a {loss.domain} target, but "
            f"'{table.target}' is {table.y[index]:g} in row {table.get_row_number(index)}.{hint}"
        )
    return loss


def compute_target_scale(table: Table) -> float:
    """Return 1, or the unit of a target whose squares would underflow or overflow."""
    return float(compute_safe_scale(max(table.y.max(), -table.y.min())))


def get_column_values(
    key: str, values: Mapping[str, float], table: Table, default: float
) -> Floats:
    """Return one value for each column, from the setting `key` that gives some `values` by name."""
    names = [column.name for column in table.columns]
    by_column = np.full(len(names), float(default))
    for name, value in values.items():
        if str(name) not in names or names.index(str(name)) == table.exposure_index:
            hint = format_suggestion(str(name), names)
            raise InputError(f"{key} names '{name}', not an input. {hint}")
        by_column[names.index(str(name))] = value
    return by_column


def get_monotone_signs(settings: Settings, table: Table) -> Floats:
    """Return 1, -1 or 0 for each column: how the fitted output must move as the column rises.

    For two classes, that output is the second class's logit.
    """
    signs = get_column_values("model.monotone", settings.model.monotone, table, 0)
    if signs.any() and len(table.classes) > 2:
        raise InputError(f"model.monotone is for numbers or two classes, not {len(table.classes)}.")
    for column in (table.columns[index] for index in np.flatnonzero(signs)):
        if column.kind == "category" and not column.ordered:
            raise InputError(
                f"model.monotone names '{column.name}', whose levels have no order. Give it one "
                f"with data.ordinal={{{column.name}:[low,high]}} or {{{column.name}:sorted}}."
            )
    return -signs if len(table.classes) == 2 and table.positive == 0 else signs


def _estimate_huber_delta(settings: Settings, table: Table, rows: Ints) -> float:
    """From a robust linear fit's residuals, so that every model of a table has the same loss."""
    rows = subsample_rows(rows, max(MIN_PILOT_ROWS, MAX_PILOT_CELLS // max(1, len(table.columns))))
    config = DesignConfig(
        link=IdentityLink(), log_columns=settings.data.log, clip_quantiles=0.005, allow_sparse=False
    )
    features, y, weight = Design(table, rows, config).training_set
    x = np.asarray(features) - np.average(features, axis=0, weights=weight)
    x /= compute_safe_scale(np.abs(x).max(axis=0))
    x = np.column_stack([np.ones(len(x)), x / (np.sqrt(weight @ x**2 / weight.sum()) + 1e-300)])

    def compute_median(values: Floats) -> float:
        return float(np.quantile(values, 0.5, weights=weight, method="inverted_cdf"))

    y = y - compute_median(y)
    residuals = np.abs(y)
    floor = 1e-3 * (compute_median(residuals) or np.average(residuals, weights=weight) or 1.0)
    # The ridge keeps a wide table from being interpolated.
    unit_weight = 1 if table.has_integer_weights else weight.max()
    ridge = np.diag(np.append(0, np.full(x.shape[1] - 1, x.shape[1] * unit_weight)))
    for _ in range(PILOT_ITERATIONS):
        delta = max(floor, HUBER_EFFICIENCY_DELTA * MAD_TO_SD * compute_median(residuals))
        weighted = x.T * (weight * delta / np.maximum(residuals, delta))
        residuals = np.abs(y - x @ np.linalg.solve(weighted @ x + ridge, weighted @ y))
    return delta
