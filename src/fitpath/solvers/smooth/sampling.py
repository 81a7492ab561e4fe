"""Unbiased estimates of a Hessian from importance samples of the rows."""

from itertools import combinations
from typing import Any

import numpy as np

from fitpath.inference.arrays import Floats, Mask
from fitpath.solvers.smooth.objective import SmoothObjective
from fitpath.solvers.sparse import add_intercept, compute_gram

SAMPLES_PER_TERM = 100  # rows that a Hessian reads for each of an output's terms
SAMPLES_PER_PARAMETER = 5  # the same, where one sample serves all classes
MIN_SAMPLE_SIZE = 2000  # a smaller sample saves no time
# The pairwise Hessian's cost for each pair of classes, in floating-point operations of a BLAS call.
PAIR_OVERHEAD, PAIR_COST_PER_ROW = 3e6, 200
MIN_KRONECKER_CLASSES = 8  # with fewer, the pairwise Hessian takes little time


class RowSample:
    """Importance samples of the rows, for Hessians.

    A row contributes weight * curvature * |x|^2 to the trace, which for most rows and classes is
    negligible. A row below a threshold is drawn with a probability in proportion to that, and
    reweighted, which leaves the sum unbiased.
    """

    def __init__(
        self, objective: SmoothObjective, curvatures: Floats, working_set: Mask, factor: float
    ) -> None:
        self._x, self._working_set, self._norms = objective.x, working_set, objective.squared_norms
        self._row_scales = objective.targets.weight * self._norms
        self._traces = curvatures * self._row_scales
        sizes = factor * np.maximum(SAMPLES_PER_TERM * working_set.sum(axis=1), MIN_SAMPLE_SIZE)
        self._thresholds = self._traces.sum(axis=1) / sizes
        self._factor, self._uniforms = factor, np.random.default_rng(0).random(len(self._x))

    def draw_for_output(self, output: int) -> tuple[Any, Floats]:
        """Return rows and weights whose Gram matrix estimates the Hessian block of `output`."""
        return self._draw(self._traces[output], self._thresholds[output], self._working_set[output])

    def compute_joint_hessian(self, probabilities: Floats, spans: list[slice]) -> Floats:
        """Return the Hessian of all classes, by whichever method is cheaper."""
        pair_count, size = len(spans) * (len(spans) - 1) // 2, spans[-1].stop
        sample_size = self._factor * max(SAMPLES_PER_PARAMETER * size, MIN_SAMPLE_SIZE)
        kronecker_cost = min(sample_size, len(self._x)) * size**2
        pairwise_cost = pair_count * (PAIR_OVERHEAD + PAIR_COST_PER_ROW * len(self._x))
        is_eligible = len(spans) >= MIN_KRONECKER_CLASSES and isinstance(self._x, np.ndarray)
        if is_eligible and kronecker_cost < pairwise_cost:
            return self._compute_kronecker_hessian(probabilities, spans, sample_size)
        return self._compute_pairwise_hessian(probabilities, spans)

    def _compute_kronecker_hessian(
        self, probabilities: Floats, spans: list[slice], sample_size: float
    ) -> Floats:
        """Off the diagonal blocks, the Hessian is minus the Gram matrix of the rows kron(p, x)."""
        # Every class gets an equal part of the sample, however rare it is.
        importances = 1 / (len(spans) * self._traces.sum(axis=1)) @ self._traces
        inclusion = np.minimum(sample_size * importances, 1)
        rows = np.flatnonzero(inclusion > self._uniforms)
        x = np.asarray(add_intercept(self._x[rows])).T
        weight = (self._row_scales / self._norms)[rows] / inclusion[rows]
        sampled = probabilities[:, rows]
        terms = np.nonzero(self._working_set)[1]
        products = x[terms]
        for span, scales in zip(spans, sampled * np.sqrt(weight), strict=True):
            products[span] *= scales
        hessian = -(products @ products.T)
        diagonal_weights = sampled * (1 - sampled) * weight
        for span, row_weights in zip(spans, diagonal_weights, strict=True):
            hessian[span, span] = compute_gram(x[terms[span]].T, row_weights)
        return np.asarray(hessian)

    def _compute_pairwise_hessian(self, probabilities: Floats, spans: list[slice]) -> Floats:
        """Each pair of classes adds X' diag(weight p_a p_b) X on the difference of its weights."""
        hessian = np.zeros((spans[-1].stop, spans[-1].stop))
        scaled = probabilities * self._row_scales
        for a, b in combinations(range(len(spans)), 2):
            columns = self._working_set[a] | self._working_set[b]
            threshold = min(self._thresholds[a], self._thresholds[b])
            gram = compute_gram(*self._draw(scaled[a] * probabilities[b], threshold, columns))
            in_a, in_b = self._working_set[a, columns], self._working_set[b, columns]
            rows_of_a = gram[in_a]
            hessian[spans[a], spans[a]] += rows_of_a[:, in_a]
            hessian[spans[b], spans[b]] += gram[in_b][:, in_b]
            hessian[spans[a], spans[b]] = cross = -rows_of_a[:, in_b]
            hessian[spans[b], spans[a]] = cross.T
        return hessian

    def _draw(self, traces: Floats, threshold: float, columns: Mask) -> tuple[Any, Floats]:
        rows = np.flatnonzero(traces > threshold * self._uniforms)
        x = self._x[rows] if columns.all() else self._x[rows].compress(columns[1:], axis=1)
        return add_intercept(x), np.maximum(traces[rows], threshold) / self._norms[rows]
