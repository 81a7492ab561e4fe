"""The loss of one basis's terms, as the quadratic on which the penalties are updated."""

from functools import cached_property
from typing import Any

import numpy as np

from fitpath.features.spline_design import SplineDesign
from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.penalties import ElasticNetPenalty
from fitpath.inference.spline import SplineBasis
from fitpath.memory import require_memory
from fitpath.solvers.evidence import Quadratic
from fitpath.solvers.losses import Loss, RegressionLoss
from fitpath.solvers.path import LinearPath
from fitpath.trainers.spline.gram import SplineGram

CENTER_ROWS = 2048  # the target is summed about their mean, so that its squares do not cancel
NEWTON_TOLERANCE, PRECISE_TOLERANCE = 1e-4, 1e-15
MAX_PRECISE_CELLS = 10_000  # up to this many rows times terms, full precision costs little
MIN_RELATIVE_NOISE = 1e-12  # of the target's variance; less is rounding error
SAMPLES_PER_TERM, MIN_SAMPLE_SIZE = 8, 4000  # of the rows, for a Gram matrix that sets penalties
DAMPING = 1e-5  # of the diagonal, which covers the rounding error of single precision


class SquaredLikelihood:
    """The squared loss, whose quadratic is exact and is summed over blocks of rows."""

    def __init__(self, design: SplineDesign, basis: SplineBasis) -> None:
        rows, size = design.rows, len(basis.terms) + 1
        require_memory(4 * design.config.design_count * size**2, f"Fitting {size:,} terms")
        center = design.transform_target(rows[:CENTER_ROWS]).mean()
        products = SplineGram(design, basis, center).compute()
        gram, sums, self._weight = products[:-1, :-1], products[-1, :-1], products[-1, -1]
        self._means = sums / self._weight
        gram -= np.outer(sums, self._means)
        self._means[-1] += center
        self._total, self._count = gram[-1, -1], design.observation_count
        self.quadratic = Quadratic(gram[None, :-1, :-1], gram[None, -1, :-1])

    def estimate_dispersion(self, weights: Floats, shrinkage: float, freedom: float) -> float:
        """Return the noise variance at the optimal `weights`, whose penalty w'Pw is `shrinkage`."""
        residual = self._total - np.vdot(weights, self.quadratic.moments) - shrinkage
        residual = max(residual, MIN_RELATIVE_NOISE * self._total)
        return float(residual / max(self._count - 1 - freedom, 1))

    def fit(self, penalties: Floats, signs: Floats) -> LinearPath:
        """Return the optimum under `penalties` (terms,); an infinite one gives a zero weight."""
        weights = self.quadratic.minimize(penalties, signs)[0]
        intercepts = self._means[-1] - weights @ self._means[:-1]
        return LinearPath(weights[None], intercepts[None])


class SmoothLikelihood:
    """Any other loss. Its quadratic is the expansion about the latest model, at first `start`."""

    def __init__(
        self, design: SplineDesign, basis: SplineBasis, loss: Loss, start: LinearPath
    ) -> None:
        rows, size = design.rows, len(basis.terms)
        cell_count = size * (4 * len(rows) + 3 * size * start.intercepts.size)
        require_memory(cell_count, f"Holding {size:,} terms of {len(rows):,} rows")
        self._design, self._loss, self._model = design, loss, start
        self._x = design.compute_terms(basis, rows)
        self._y, self._weight = design.transform_target(rows), design.get_loss_weights(rows)
        self._is_precise = design.observation_count * size <= MAX_PRECISE_CELLS
        self._is_active, self._noise = np.ones(size, bool), 0.0

    def estimate_dispersion(self, weights: Floats, shrinkage: float, freedom: float) -> float:
        """Return the ratio of the summed gradient's variance to the summed curvature."""
        count = self._design.observation_count
        if self._loss.class_count:
            return float(self._weight.sum() / count)
        return float(self._noise * self._weight.sum() / max(count - 1 - freedom, 1))

    def fit(self, penalties: Floats, signs: Floats) -> LinearPath:
        """Return the optimum under `penalties` (terms,); an infinite one gives a zero weight."""
        from fitpath.solvers.smooth.exact import solve_smooth_path

        is_active, latest = np.isfinite(penalties), self._model
        optimum = solve_smooth_path(
            self._x.T[is_active].T,
            self._y,
            self._weight,
            self._loss,
            ElasticNetPenalty(0, penalties[is_active], signs[is_active]),
            np.ones(1),
            LinearPath(latest.weights[:, :, is_active], latest.intercepts),
            PRECISE_TOLERANCE if self._is_precise else NEWTON_TOLERANCE,
            self._design.training_offsets,
        ).models
        self._model = LinearPath(np.zeros_like(latest.weights), optimum.intercepts, latest.logistic)
        self._model.weights[:, :, is_active] = optimum.weights
        self._is_active = is_active
        vars(self).pop("quadratic", None)
        return self._model

    @cached_property
    def quadratic(self) -> Quadratic:
        """The exact gradient and a sampled Hessian, of which each class keeps its own block."""
        x, weights, is_active = self._x, self._model.weights[0], self._is_active
        gradients, curvatures = compute_derivatives(
            self._loss, self._model.compute_outputs(x)[0], self._y, self._design.training_offsets
        )
        self._noise = float(self._weight @ gradients[:, 0] ** 2 / (self._weight @ curvatures[:, 0]))
        gradients, curvatures = gradients.T * self._weight, curvatures.T * self._weight
        means = curvatures @ x / curvatures.sum(axis=1, keepdims=True)
        slopes = gradients @ x - gradients.sum(axis=1, keepdims=True) * means
        grams = np.zeros((len(weights), x.shape[1], x.shape[1]))
        terms: Any = x.T.astype(np.float64 if self._is_precise else np.float32)[is_active]
        sample_size = max(MIN_SAMPLE_SIZE, SAMPLES_PER_TERM * len(terms)) / len(weights) ** 0.3
        for gram, by_row, mean in zip(grams, curvatures, means[:, is_active], strict=True):
            rows, by_row = _sample_rows(by_row, sample_size)
            block = terms.take(rows, axis=1)
            block -= mean[:, None].astype(terms.dtype)
            block *= np.sqrt(by_row / by_row.max()).astype(terms.dtype)
            gram[np.ix_(is_active, is_active)] = block @ block.T
            gram *= by_row.max()
            gram.flat[:: len(gram) + 1] *= 1 + DAMPING
        return Quadratic(grams, np.matvec(grams, weights) - slopes)


def _sample_rows(curvatures: Floats, count: float) -> tuple[Ints, Floats]:
    """Draw about `count` rows in proportion to their `curvatures`, and reweight them."""
    if len(curvatures) <= count:
        return np.arange(len(curvatures)), curvatures
    probabilities = np.minimum(curvatures * (count / curvatures.sum()), 1)
    rows = np.flatnonzero(np.random.default_rng(0).random(len(curvatures)) < probabilities)
    return rows, curvatures[rows] / probabilities[rows]


def compute_derivatives(
    loss: Loss, outputs: Floats, y: Floats, offsets: Floats | None
) -> tuple[Floats, Floats]:
    """Return each row's gradient and positive curvature, as (rows, fitted outputs)."""
    if isinstance(loss, RegressionLoss):
        totals = outputs[:, 0] if offsets is None else outputs[:, 0] + offsets
        gradients, curvatures = loss.compute_gradient_hessian(totals, y)
        return gradients[:, None], loss.stabilize_curvatures(curvatures, totals, y)[:, None]
    gradients, curvatures = loss.compute_gradient_hessian(outputs, y)
    fitted = slice(1 if loss.class_count == 2 else 0, None)
    return gradients[:, fitted], curvatures[:, fitted] + 1e-12
