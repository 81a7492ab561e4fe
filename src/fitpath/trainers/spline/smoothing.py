"""The path of smoothing iterations: a stage of main effects, then stages that add pairs."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from fitpath.features.design import compute_row_offsets
from fitpath.features.sampling import subsample_rows
from fitpath.features.spline_design import SplineDesign, TermGroup
from fitpath.inference.arrays import Floats, Mask
from fitpath.solvers.evidence import update_variances
from fitpath.solvers.losses import Loss, SquaredLoss
from fitpath.solvers.path import LinearPath, Status
from fitpath.trainers.spline.likelihood import SmoothLikelihood, SquaredLikelihood
from fitpath.trainers.spline.model import SplineModel, SplinePath
from fitpath.trainers.spline.screening import screen_pairs

STAGE_STEPS = 3
PAIR_STAGES = 3
MAIN_UPDATES, PAIR_UPDATES = 3, 1  # of the penalties, in one step
INITIAL_PENALTY = 20.0  # as heavy as this many rows
MIN_RELATIVE_PENALTY = 1e-11  # of a group's trace, which keeps the Gram matrix definite
MAX_LOGIT_VARIANCE = 100.0  # of a weight; separable classes would raise it without bound
MIN_TAIL_STATISTIC = 30.0  # chi-squared; a tail rests on few rows, which may be outliers
MAX_NULL_MODEL_ROWS = 100_000  # it is only a starting point


class SmoothingSolver:
    """An `IterativeSolver` whose step updates each group's penalty, then refits the weights.

    `allowed_pairs` (columns, columns) marks the pairs that screening may add.
    """

    def __init__(self, design: SplineDesign, loss: Loss, allowed_pairs: Mask) -> None:
        self._design, self._loss, self._allowed_pairs = design, loss, allowed_pairs
        self._pending: list[SplineModel] = []
        self._latest: SplineModel | None = None
        self.ended: Status | None = None

    def advance(self, steps: int) -> SplinePath:
        """Return the models after each of the next `steps`: fewer if no pair is left to add."""
        while len(self._pending) < steps and not self.ended:
            self._pending += self._run_stage()
        models, self._pending = self._pending[:steps], self._pending[steps:]
        return SplinePath(models)

    def _run_stage(self) -> list[SplineModel]:
        design, latest = self._design, self._latest
        if latest is None:
            latest, added = _create_null_model(design, self._loss), design.groups
        else:
            latest = remove_vanished_groups(design, latest)
            if not (added := screen_pairs(design, self._loss, latest, self._allowed_pairs)):
                self.ended = Status.CONVERGED
                return []
        updates = PAIR_UPDATES if self._latest else MAIN_UPDATES
        models = list(_iter_steps(design, self._loss, latest, added, updates))
        self._latest = models[-1]
        return models


def remove_vanished_groups(design: SplineDesign, model: SplineModel) -> SplineModel:
    """Return the same function as `model`, without the groups whose penalty is infinite."""
    is_kept, linear = np.isfinite(model.penalties), model.linear
    groups = list(compress(model.groups, is_kept))
    weights = linear.weights[:, :, is_kept[model.basis.term_groups]]
    linear = LinearPath(weights, linear.intercepts, linear.logistic)
    basis = design.build_basis(groups)
    return SplineModel(groups, basis, linear, model.penalties[is_kept], model.freedom)


def _create_null_model(design: SplineDesign, loss: Loss) -> SplineModel:
    rows = subsample_rows(design.rows, MAX_NULL_MODEL_ROWS)
    y, weight = design.transform_target(rows), design.get_loss_weights(rows)
    intercepts = loss.fit_null_model(y, weight, compute_row_offsets(design.table, rows))[None]
    linear = LinearPath(np.zeros((*intercepts.shape, 0)), intercepts, loss.class_count > 0)
    return SplineModel([], design.build_basis([]), linear, np.zeros(0), 0.0)


def _iter_steps(
    design: SplineDesign, loss: Loss, start: SplineModel, added: list[TermGroup], updates: int
) -> Iterator[SplineModel]:
    """Fit the groups of `start` together with the `added` ones."""
    groups = start.groups + added
    basis = design.build_basis(groups)
    term_groups = np.array(basis.term_groups, int)
    signs = np.array([group.sign for group in groups], float)[term_groups]
    likelihood: SquaredLikelihood | SmoothLikelihood
    if isinstance(loss, SquaredLoss):
        likelihood = SquaredLikelihood(design, basis)
    else:
        padding = (0, 0), (0, 0), (0, len(basis.terms) - len(start.basis.terms))
        linear = start.linear
        linear = LinearPath(np.pad(linear.weights, padding), linear.intercepts, linear.logistic)
        likelihood = SmoothLikelihood(design, basis, loss, linear)

    def sum_by_group(values: Floats) -> Floats:
        return np.bincount(term_groups, values.sum(axis=0), len(groups))

    grams = likelihood.quadratic.grams
    traces = sum_by_group(grams.diagonal(axis1=1, axis2=2)) / len(grams)
    penalties = INITIAL_PENALTY * traces / design.observation_count
    penalties[: len(start.groups)] = start.penalties
    penalties[traces <= 0] = np.inf
    term_penalties = penalties[term_groups]
    pools = np.unique([f"{each.kind} {each.sign != 0}" for each in groups], return_inverse=True)[1]
    is_tail = np.array([group.kind == "tail" for group in groups], bool)
    for update in range(1, STAGE_STEPS * updates + 1):
        weights, term_freedoms = likelihood.quadratic.minimize(term_penalties, signs)
        squares, degrees_of_freedom = sum_by_group(weights**2), sum_by_group(term_freedoms)
        shrinkages = np.where(squares > 0, penalties, 0) * squares
        dispersion = likelihood.estimate_dispersion(
            weights, shrinkages.sum(), degrees_of_freedom.sum()
        )
        variances = update_variances(squares, degrees_of_freedom, pools)
        if update > 1:  # the first dispersion is too high
            expected = dispersion * sum_by_group(term_freedoms * (1 - term_freedoms))
            variances[is_tail & (shrinkages < MIN_TAIL_STATISTIC * expected)] = 0
        if loss.class_count:
            variances = np.minimum(variances, MAX_LOGIT_VARIANCE)
        penalties = np.full(len(groups), np.inf)
        np.divide(dispersion, variances, out=penalties, where=variances > 0)
        penalties = np.maximum(penalties, MIN_RELATIVE_PENALTY * traces)
        term_penalties = penalties[term_groups]
        if update % updates == 0:
            linear = likelihood.fit(term_penalties, signs)
            yield SplineModel(groups, basis, linear, penalties, float(degrees_of_freedom.sum()))
