"""Full-batch proximal gradient descent for squared loss, whose gradient needs only X'X and X'y."""

import numpy as np

from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.compiled import compiled
from fitpath.solvers.path import LinearPath, Status
from fitpath.solvers.proximal import FASTMATH, ProximalStepConfig, take_proximal_step
from fitpath.solvers.squared.statistics import SufficientStatistics

TOLERANCE = 1e-9  # of step / rate, relative to the first gradient


class SquaredLossDescent:
    """An `IterativeSolver` that starts from zero weights."""

    def __init__(self, statistics: SufficientStatistics, config: ProximalStepConfig) -> None:
        self._statistics, self._config = statistics, config
        self._state, self._inertia = np.zeros((2, statistics.term_count)), 1.0
        self._shrinkage = config.compute_shrinkage(statistics.total_weight, statistics.term_count)
        largest_moment = np.abs(statistics.moments[:-1]).max(initial=0)
        self._min_change = TOLERANCE * largest_moment / statistics.total_weight * config.rate
        if statistics.is_wide:  # two thin products are cheaper than one with the Gram matrix
            rows = np.ascontiguousarray(statistics.matrix[:, :-1])
            self._matrices = np.ascontiguousarray(rows.T), rows
        else:
            self._matrices = np.empty((0, 0)), statistics.gram
        self.ended: Status | None = None

    def advance(self, steps: int) -> LinearPath:
        """Return the models after each of the next `steps`, or fewer if descent converges."""
        statistics, config = self._statistics, self._config
        weights = np.empty((0 if self.ended else steps, statistics.term_count))
        step_count, self._inertia, converged = _run_descent(
            *self._matrices,
            statistics.moments[:-1],
            self._state,
            self._inertia,
            config.rate / statistics.total_weight,
            self._shrinkage,
            config.momentum,
            self._min_change,
            weights,
        )
        if converged:
            self.ended = Status.CONVERGED
        intercepts = np.full((step_count, 1), statistics.intercept)
        return LinearPath(weights[:step_count, None], intercepts)


@compiled(fastmath=FASTMATH, inline="always")
def _add_rows(out: Floats, matrix: Floats, scales: Floats, nonzero: Ints) -> None:
    """out += scales @ matrix, four rows at a time and skipping zeros, of which a lasso has many."""
    count = 0
    for row in range(len(matrix)):
        nonzero[count] = row
        count += scales[row] != 0
    last = count - 1
    for start in range(0, count, 4):
        i, j = nonzero[start], nonzero[min(start + 1, last)]
        k, m = nonzero[min(start + 2, last)], nonzero[min(start + 3, last)]
        a, b = scales[i], scales[j] * (start + 1 < count)
        c, d = scales[k] * (start + 2 < count), scales[m] * (start + 3 < count)
        for t in range(len(out)):
            out[t] += a * matrix[i, t] + b * matrix[j, t] + c * matrix[k, t] + d * matrix[m, t]


@compiled(fastmath=FASTMATH)
def _run_descent(
    left: Floats,
    right: Floats,
    moments: Floats,
    state: Floats,
    inertia: float,
    rate: float,
    shrinkage: Floats,
    momentum: bool,
    min_change: float,
    out: Floats,
) -> tuple[int, float, bool]:
    """Fill `out` (steps, terms). X'X is `left @ right`, or `right` alone if `left` is empty."""
    term_count = len(moments)
    gradient, fitted = np.empty(term_count), np.empty(len(right))
    nonzero = np.empty(term_count + 1, np.uint32)
    look_ahead = state[1]
    for step in range(len(out)):
        for j in range(term_count):
            gradient[j] = -moments[j]
        scales = look_ahead
        if len(left):
            for j in range(len(fitted)):
                fitted[j] = 0.0
            _add_rows(fitted, left, look_ahead, nonzero)
            scales = fitted
        _add_rows(gradient, right, scales, nonzero)
        inertia, change = take_proximal_step(state, inertia, gradient, rate, shrinkage, momentum)
        for j in range(term_count):
            out[step, j] = state[0, j]
        if change <= min_change:
            return step + 1, inertia, True
    return len(out), inertia, False
