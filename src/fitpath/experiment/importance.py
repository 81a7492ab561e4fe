"""How much of the target each column explains, through its contributions to held-out rows."""

from collections.abc import Sequence

import numpy as np

from fitpath.features.sampling import subsample_rows
from fitpath.inference.arrays import Floats, Ints, Mask
from fitpath.inference.predictor import Predictor
from fitpath.reading.table import Table
from fitpath.selection.folds import Fold
from fitpath.trainers import FitResult

MIN_ROWS, MAX_ROWS, MAX_CELLS = 300, 5000, 200_000
MAX_FOLDS = 200
PATH_COUNT = 4  # for models without an exact method; with 2, an importance can be off by half
MIN_RELATIVE_EFFECT = 1e-6  # of the prediction's spread; smaller directions are rounding error


def rank_columns(
    fit: FitResult, table: Table, folds: Sequence[Fold], is_used: Mask
) -> dict[str, float]:
    """Return each column's fraction of the explained variance, descending.

    Each fold's model is measured on its validation rows; without `folds`, the kept model is
    measured on its training rows. Columns outside `is_used` get 0. An exposure is not learned, so
    it is left out, and the variance is that of the rate.
    """
    exposure = table.exposure_index
    is_used = is_used & (np.arange(len(is_used)) != exposure)
    importances = is_used.astype(float)
    if is_used.sum() > 1:
        parts = list(zip(fit.fold_predictors, (fold.val for fold in folds), strict=True))
        effects, rows = _compute_effects(table, parts or [(fit.predictor, fit.rows)], is_used)
        targets = _encode_targets(fit.predictor, table.y[rows])
        weight = table.weight[rows]
        if exposure is not None:
            exposures = table.take_rows(rows)[:, exposure]
            targets, weight = targets / exposures[:, None], weight * exposures
        importances[is_used] = compute_explained_variances(effects, targets, weight)
    fractions = importances / (importances.sum() or 1)
    order = np.argsort(-fractions, kind="stable")
    return {table.columns[j].name: float(fractions[j]) for j in order if j != exposure}


def compute_explained_variances(effects: Floats, targets: Floats, weight: Floats) -> Floats:
    """Divide what `effects` (columns, rows, outputs) explain of `targets` (rows, outputs).

    The effects are replaced by the nearest orthonormal set, and each column gets its squared
    correlation with the targets, less what chance gives (CAR scores; Zuber and Strimmer, 2011). A
    regression does not depend on the size of effects that cancel, as permuting a column does.
    """
    if not (np.isfinite(effects).all() and effects.any() and targets.any()):
        return np.zeros(len(effects))
    weight = weight / weight.sum()

    def standardize(values: Floats) -> Floats:
        values = values / abs(values).max()
        values -= np.einsum("...ro,r->...o", values, weight)[..., None, :]
        return (values * np.sqrt(weight)[:, None]).reshape(*values.shape[:-2], -1)

    matrix, y = standardize(effects), standardize(targets)
    total = matrix.sum(axis=0)
    if not (total_norm := np.linalg.norm(total)):
        return np.zeros(len(effects))
    # Larger effects get more of what they share with others, but none counts beyond the total.
    matrix /= np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), total_norm)
    left, singular_values, right = np.linalg.svd(matrix, full_matrices=False)
    is_kept = singular_values > MIN_RELATIVE_EFFECT
    orthonormal = left[:, is_kept] @ right[is_kept]
    residuals = y - total * (total @ y) / total_norm**2
    scores = np.maximum(orthonormal @ y, 0) ** 2 - orthonormal**2 @ residuals**2
    return np.asarray(np.maximum(scores, 0))


def _compute_effects(
    table: Table, parts: list[tuple[Predictor, Ints]], is_used: Mask
) -> tuple[Floats, Ints]:
    """Return (used columns, rows, outputs) for a sample of the `parts`' rows, and those rows."""
    fold_indices = np.full(len(table), -1, np.int16)
    for index, (_, rows) in reversed(list(enumerate(parts[:MAX_FOLDS]))):
        fold_indices[rows] = index  # under repeats, the first fold that holds a row out
    output_count = len(table.classes) if len(table.classes) > 2 else 1
    row_count = int(np.clip(MAX_CELLS // (is_used.sum() * output_count), MIN_ROWS, MAX_ROWS))
    rows = subsample_rows(np.flatnonzero((fold_indices >= 0) & (table.weight > 0)), row_count)
    x, fold_indices = table.take_rows(rows), fold_indices[rows]
    effects = np.empty((is_used.sum(), len(rows), output_count))
    for index in np.unique(fold_indices):
        predictor, in_fold = parts[index][0], fold_indices == index
        contributions = predictor.compute_contributions(x[in_fold], PATH_COUNT)
        effects[:, in_fold] = predictor.convert_to_link_scale(contributions.effects[is_used])
    return effects, rows


def _encode_targets(predictor: Predictor, y: Floats) -> Floats:
    """Return (rows, outputs): the fitted target, or indicators of the classes."""
    if not predictor.classes:
        return predictor.response.transform.apply(y)[:, None]
    indices = [predictor.positive] if len(predictor.classes) == 2 else range(len(predictor.classes))
    return np.equal.outer(y, indices).astype(float)
