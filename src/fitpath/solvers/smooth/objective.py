"""The summed loss of a linear model: its value, its gradient and the log loss's duality gap.

A model is an array (outputs, 1 + terms), with the intercepts in its first column.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from fitpath.inference.arrays import Floats
from fitpath.inference.elastic_net import ElasticNetKernel
from fitpath.inference.threads import run_parallel, run_sequential
from fitpath.solvers.smooth.targets import ClassTargets, Targets
from fitpath.solvers.sparse import (
    Features,
    SparseFeatures,
    add_intercept,
    compute_squared_norms,
    sum_rows,
)

LOGITS_PER_BLOCK = 1 << 15  # these fit in the cache
MIN_BLOCK_ROWS = 256


@dataclass(frozen=True)
class LossEvaluation:
    """A model, with the summed loss and its gradient there."""

    model: Floats
    loss: float
    gradient: Floats
    block_values: Sequence[Floats]

    @cached_property
    def row_values(self) -> Floats:
        """The probabilities (classes, rows), or for regression the curvatures (1, rows)."""
        return np.concatenate(self.block_values, axis=1)


class _RowBlock:
    """Some `rows` of the features `x`, as a linear map from models to outputs."""

    def __init__(self, x: Features, rows: slice, copy: bool) -> None:
        self.rows, self._has_intercept = rows, copy
        self._x = add_intercept(x[rows]) if copy else x[rows]

    def compute_outputs(self, model: Floats) -> Floats:
        if self._has_intercept:
            return model @ self._x.T
        outputs = model[:, 1:] @ self._x.T
        outputs += model[:, :1]
        return outputs

    def backpropagate(self, residuals: Floats) -> Floats:
        sums = sum_rows(residuals, self._x)
        return sums if self._has_intercept else np.column_stack([residuals.sum(axis=1), sums])


class SmoothObjective:
    """The loss of `targets` for features `x` (rows, terms), summed over blocks of rows.

    With `copy`, it holds a column-major copy of `x` with the intercept. That makes each step
    faster, which repays the copy for many steps or many outputs.
    """

    def __init__(self, x: Features, targets: Targets, copy: bool = False) -> None:
        self.x, self.targets = x, targets
        class_count = targets.loss.class_count
        copy = copy or class_count > 2 or isinstance(x, SparseFeatures)
        # With fewer rows than terms, a block's gradient would be larger than its outputs.
        size = max(MIN_BLOCK_ROWS, x.shape[1], LOGITS_PER_BLOCK // max(class_count, 2))
        starts = range(0, len(x), size)
        self._blocks = [_RowBlock(x, slice(start, start + size), copy) for start in starts]

    @cached_property
    def squared_norms(self) -> Floats:
        """The squared norm of each row of `x`, with the intercept's 1."""
        return compute_squared_norms(self.x) + 1

    def compute_outputs(self, model: Floats) -> Floats:
        """Return the outputs (outputs, rows) of `model`, without any offset."""
        return np.hstack([block.compute_outputs(model) for block in self._blocks])

    def evaluate(self, model: Floats, is_parallel: bool = False) -> LossEvaluation:
        """Evaluate the loss and its gradient at `model`, on all cores if `is_parallel`."""
        results: list[Any] = [None] * len(self._blocks)

        def evaluate_block(index: int) -> None:
            block = self._blocks[index]
            outputs = block.compute_outputs(model)
            loss, residuals, row_values = self.targets.evaluate(outputs, block.rows)
            results[index] = loss, block.backpropagate(residuals), row_values

        (run_parallel if is_parallel else run_sequential)(evaluate_block, len(results))
        losses, gradients, block_values = zip(*results, strict=True)
        return LossEvaluation(model, sum(losses), reduce(np.add, gradients), block_values)

    def compute_duality_gap(
        self, evaluation: LossEvaluation, lam: float, kernel: ElasticNetKernel
    ) -> float:
        """Bound how far the penalised log loss is above its minimum; every factor is positive."""
        targets, probabilities = self.targets, evaluation.row_values
        assert isinstance(targets, ClassTargets)
        # A dual point is a set of probabilities that give each class its observed total, as the
        # unpenalised intercepts require. A linearised Newton step on them satisfies that exactly.
        observed = (targets.labels == np.arange(len(probabilities))[:, None]) * targets.weight
        weighted = probabilities * targets.weight
        cross = weighted @ probabilities.T
        np.fill_diagonal(cross, 0.0)
        hessian = np.diag(cross.sum(axis=1)) - cross
        deficits = (observed - weighted).sum(axis=1)
        shift = np.linalg.lstsq(hessian, deficits, rcond=1e-13)[0]
        ratios = 1 + shift[:, None] - shift @ probabilities
        if ratios.min() < 0:
            return np.inf
        residuals = (weighted * ratios - observed)[targets.fitted]
        gradients = (block.backpropagate(residuals[:, block.rows]) for block in self._blocks)
        gradient = reduce(np.add, gradients)
        scale, gap = compute_penalty_gap(evaluation.model, gradient, lam, kernel)
        if scale < 1:
            ratios = scale * ratios + (1 - scale) * observed / np.maximum(weighted, 1e-300)
        # The loss contributes the Kullback-Leibler divergence of the dual point from the model.
        divergence = np.vdot(weighted * ratios, np.log(np.maximum(ratios, 1e-300)))
        return max(0.0, gap + float(divergence))


def compute_penalty_gap(
    model: Floats, gradient: Floats, lam: float, kernel: ElasticNetKernel
) -> tuple[float, float]:
    """Return `kernel.compute_gap` for one `model` and the loss's `gradient`."""
    scales, gaps = kernel.compute_gap(model[None, :, 1:], -gradient[None, :, 1:], np.array([lam]))
    return float(scales[0]), float(gaps[0])
