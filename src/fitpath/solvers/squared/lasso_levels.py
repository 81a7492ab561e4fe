"""The lasso path where most terms are the levels of one category.

Levels never share a row, so their centred Gram matrix is diag(d) - uu'. As -(u'w)^2 / 2 is the
minimum over t of t^2 / 2 - t u'w, one more variable t makes it diagonal. Given t and the other
weights, each level's weight is then a soft threshold. That leaves a small, convex, piecewise
quadratic problem, which proximal Newton steps solve exactly.
"""

import numpy as np

from fitpath.inference.arrays import Floats, Mask
from fitpath.inference.elastic_net import ElasticNetKernel
from fitpath.solvers.active_set import ActiveSet

# With fewer levels, or more other terms, an active set of all the terms is as fast.
MIN_LEVELS, MIN_LEVELS_PER_OTHER_TERM = 500, 6
MAX_NEWTON_STEPS = 500
# Levenberg-Marquardt: where every level has a weight, the Hessian is singular along t.
MIN_DAMPING, FIRST_DAMPING = 1e-12, 1e-6


def is_elimination_faster(is_level: Mask) -> bool:
    """Return whether `solve_levels_path` suits terms of which `is_level` marks the levels."""
    level_count = int(is_level.sum())
    return level_count >= max(MIN_LEVELS, MIN_LEVELS_PER_OTHER_TERM * (len(is_level) - level_count))


def solve_levels_path(
    gram: Floats, moments: Floats, lams: Floats, kernel: ElasticNetKernel, is_level: Mask
) -> Floats:
    """Return the weights (lams, terms). `is_level` marks three or more varying levels."""
    problem = _ReducedProblem(gram, moments, kernel, is_level)
    path, others = np.empty((len(lams), len(gram))), np.zeros(np.count_nonzero(~is_level) + 1)
    for weights, lam in zip(path, lams, strict=True):
        others, weights[is_level] = problem.solve(others, lam)
        weights[~is_level] = others[:-1]
    return path


class _ReducedProblem:
    """The objective as a function of `others`: the other terms' weights, then t."""

    def __init__(
        self, gram: Floats, moments: Floats, kernel: ElasticNetKernel, is_level: Mask
    ) -> None:
        i, j, k = np.flatnonzero(is_level)[:3]
        u_i = np.sqrt(-gram[i, j] * gram[i, k] / gram[j, k])
        u = np.append(u_i, -gram[i, is_level][1:] / u_i)
        self._diagonal = gram.diagonal()[is_level] + u**2
        self._cross = np.column_stack([gram[np.ix_(is_level, ~is_level)], -u])
        self._corner = np.pad(gram[np.ix_(~is_level, ~is_level)], (0, 1))
        self._corner[-1, -1] = 1.0
        self._level_moments, self._moments = moments[is_level], np.append(moments[~is_level], 0)
        self._level_kernel = kernel.select_terms(is_level)
        factors, signs = (
            np.append(np.full(len(gram), values)[~is_level], 0)
            for values in (kernel.factors, kernel.signs)
        )
        self._kernel = ElasticNetKernel.create(kernel.l1_ratio, factors, signs)

    def solve(self, others: Floats, lam: float) -> tuple[Floats, Floats]:
        """Return the optimal `others` and levels' weights, starting from the given `others`."""
        curvatures = self._diagonal + self._level_kernel.compute_strengths(lam)[1]
        bounds = self._level_kernel.compute_subdifferential(lam)

        def evaluate(others: Floats) -> tuple[float, Floats]:
            correlations = self._level_moments - self._cross @ others
            levels = (correlations - correlations.clip(*bounds)) / curvatures
            value = others @ (self._corner @ others / 2 - self._moments)
            value += self._kernel.compute_value(others, lam) - curvatures @ levels**2 / 2
            return value, levels

        (value, levels), damping = evaluate(others), MIN_DAMPING
        for _ in range(MAX_NEWTON_STEPS):
            scaled = self._cross[levels != 0] / np.sqrt(curvatures[levels != 0, None])
            hessian = self._corner + np.diag(damping * self._corner.diagonal()) - scaled.T @ scaled
            gradient = self._corner @ others - self._moments + levels @ self._cross
            solver = ActiveSet(hessian, others, self._kernel)
            target = solver.solve(hessian @ others - gradient, np.array([lam]))[0][0]
            target_value, target_levels = evaluate(target)
            is_same_piece = np.array_equal(np.sign(target_levels), np.sign(levels))
            if is_same_piece and damping <= MIN_DAMPING:
                return target, target_levels
            # A line search would shorten every weight's step for one direction without curvature.
            if is_same_piece or target_value < value:
                others, value, levels = target, target_value, target_levels
                damping = max(damping / 10, MIN_DAMPING)
            else:
                damping = max(4 * damping, FIRST_DAMPING)
        return others, levels
