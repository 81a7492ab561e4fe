"""Quadratic models of a smooth loss, each minimised exactly under the penalty.

They determine only the step directions, so they may be approximate: the exact gradient determines
the optimum.
"""

from itertools import pairwise

import numpy as np
from scipy.linalg.lapack import dpotrs

from fitpath.inference.arrays import Floats, Ints, Mask
from fitpath.inference.elastic_net import ElasticNetKernel
from fitpath.solvers.active_set import EPSILON, ActiveSet, select_working_set
from fitpath.solvers.smooth.elimination import LevelsBlock
from fitpath.solvers.smooth.objective import LossEvaluation, SmoothObjective
from fitpath.solvers.smooth.sampling import RowSample
from fitpath.solvers.sparse import SparseFeatures, compute_gram

# Parameter counts up to which the classes share one Hessian. With one block for each class, L1
# takes ten times as many steps, and ridge twice as many.
MAX_JOINT_L1, MAX_JOINT_RIDGE = 4000, 500
MIN_ADDED_WEIGHTS = 50  # zero weights that may enter under L1 before the Hessian is recomputed
MAX_STACKED_TERMS = 32  # with fewer, a Python loop over the classes would take most of the time
DAMPING = 1e-13  # makes a Hessian nonsingular, though terms repeat or all logits can shift equally


class HessianApproximation:
    """The Hessian at `evaluation`, in the parameters of `working_set` (outputs, 1 + terms).

    A large one keeps only a block for each class. `sample_factor` multiplies the rows sampled.
    """

    def __init__(
        self,
        objective: SmoothObjective,
        evaluation: LossEvaluation,
        kernel: ElasticNetKernel,
        sample_factor: float,
    ) -> None:
        model = evaluation.model
        self.working_set: Mask = np.ones(model.shape, dtype=bool)
        if kernel.l1_ratio:
            required = (model[:, 1:] != 0) | (kernel.factors == 0)
            scores = kernel.compute_entry_lams(-evaluation.gradient[:, 1:])
            self.working_set[:, 1:] = select_working_set(required, scores, MIN_ADDED_WEIGHTS)
        indices = np.flatnonzero(self.working_set)
        starts = np.flatnonzero(indices % model.shape[1] == 0)
        spans = [slice(*ends) for ends in pairwise([*starts, len(indices)])]
        max_joint_size = MAX_JOINT_L1 if kernel.l1_ratio else MAX_JOINT_RIDGE
        self.is_joint = len(spans) == 1 or len(indices) <= max_joint_size
        self.curvatures = objective.targets.compute_curvatures(evaluation.row_values)
        sample = RowSample(objective, self.curvatures, self.working_set, sample_factor)

        def add_damping(hessian: Floats) -> Floats:
            diagonal = hessian.diagonal()
            damping = DAMPING * (diagonal + diagonal.mean())
            damping += EPSILON * objective.targets.scales.curvature
            np.fill_diagonal(hessian, diagonal + damping)
            return hessian

        self._blocks: list[_DenseBlock | _StackedBlocks | LevelsBlock]
        if self.is_joint and len(spans) > 1:
            hessian = sample.compute_joint_hessian(evaluation.row_values, spans)
            self._blocks = [_DenseBlock(add_damping(hessian), indices, model, kernel)]
        elif isinstance(objective.x, SparseFeatures) and kernel.is_smooth:
            self._blocks = [
                LevelsBlock(*sample.draw_for_output(output), span, kernel.factors)
                for output, span in enumerate(spans)
            ]
        else:
            hessians = [
                add_damping(compute_gram(*sample.draw_for_output(output)))
                for output in range(len(spans))
            ]
            if kernel.is_smooth and len(spans) > 1 and objective.x.shape[1] <= MAX_STACKED_TERMS:
                self._blocks = [_StackedBlocks(np.array(hessians), kernel)]
            else:
                self._blocks = [
                    _DenseBlock(hessian, indices[span], model, kernel)
                    for hessian, span in zip(hessians, spans, strict=True)
                ]
        # About as many steps as cost the same as this constructor.
        self.max_age = min(30, 2 + len(indices) / 15) if self.is_joint else 20

    def minimize(self, model: Floats, gradient: Floats, lam: float) -> Floats:
        """Return the minimiser of lam * penalty plus the quadratic with `gradient` at `model`."""
        result = model.copy()
        for block in self._blocks:
            block.minimize(result.ravel(), gradient.ravel(), lam)
        return result


class _StackedBlocks:
    """Independent quadratics under ridge, with `hessians` (classes, 1 + terms, 1 + terms)."""

    def __init__(self, hessians: Floats, kernel: ElasticNetKernel) -> None:
        self._hessians = hessians
        self._factors = np.append(0, np.full(hessians.shape[1] - 1, kernel.factors))
        self._inverses_by_lam: dict[float, Floats] = {}

    def minimize(self, model: Floats, gradient: Floats, lam: float) -> None:
        l2, shape = lam * self._factors, self._hessians.shape[:2]
        if lam not in self._inverses_by_lam:
            self._inverses_by_lam = {lam: np.linalg.inv(self._hessians + np.diag(l2))}
        slopes = gradient.reshape(shape) + l2 * model.reshape(shape)
        model -= np.matvec(self._inverses_by_lam[lam], slopes).ravel()


class _DenseBlock:
    """The quadratic in some flat `indices` of a model. The intercepts are eliminated."""

    def __init__(
        self, hessian: Floats, indices: Ints, model: Floats, kernel: ElasticNetKernel
    ) -> None:
        terms = indices % model.shape[1] - 1
        is_weight = terms >= 0
        self._intercept_indices, self._weight_indices = indices[~is_weight], indices[is_weight]
        corner, cross = hessian[~is_weight][:, ~is_weight], hessian[~is_weight][:, is_weight]
        if len(corner) > 1:  # an equal shift of all intercepts changes nothing, so fix their sum
            corner += corner.trace() / corner.size
        self._inverse, self._coupling = np.linalg.inv(corner), np.linalg.solve(corner, cross)
        self._gram = hessian[is_weight].compress(is_weight, axis=1)
        self._gram -= cross.T @ self._coupling
        self._kernel = kernel.select_terms(terms[is_weight])
        self._active_set = ActiveSet(self._gram, model.ravel()[self._weight_indices], self._kernel)
        self._cholesky_by_lam: dict[float, Floats] = {}

    def minimize(self, model: Floats, gradient: Floats, lam: float) -> None:
        weights, intercept_gradient = model[self._weight_indices], gradient[self._intercept_indices]
        slope = gradient[self._weight_indices] - intercept_gradient @ self._coupling
        if not len(weights):
            optimum = weights
        elif self._kernel.is_smooth:
            l2 = self._kernel.compute_strengths(lam)[1]
            if lam not in self._cholesky_by_lam:
                shifted = self._gram.copy()
                shifted.flat[:: len(weights) + 1] += l2
                self._cholesky_by_lam = {lam: np.linalg.cholesky(shifted).T}
            optimum = weights - dpotrs(self._cholesky_by_lam[lam], slope + l2 * weights)[0]
        else:
            optimum = self._active_set.solve(self._gram @ weights - slope, np.array([lam]))[0][0]
        intercept_step = self._inverse @ intercept_gradient + self._coupling @ (optimum - weights)
        model[self._intercept_indices] -= intercept_step
        model[self._weight_indices] = optimum
