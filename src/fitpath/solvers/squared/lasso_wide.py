"""The lasso path where terms far outnumber rows, so that X'X is too large to form.

Several lams at a time are solved on a working set of likely terms. One matrix product then checks
them all against every term, for little more than the cost of reading X once.
"""

import numpy as np

from fitpath.inference.arrays import Floats
from fitpath.inference.elastic_net import ElasticNetKernel
from fitpath.solvers.active_set import KKT_TOLERANCE, ActiveSet, select_working_set
from fitpath.solvers.duality import compute_squared_loss_gaps

LAMS_PER_PASS = 12
MIN_ADDED_TERMS = 200  # to the working set, in each pass over X
ROUNDING_ERROR = 1e-13  # in a correlation, relative to the largest
MAX_NEWTON_STEPS = 100


def solve_wide_path(
    rows: Floats, moments: Floats, lams: Floats, kernel: ElasticNetKernel
) -> tuple[Floats, Floats]:
    """Return the weights (lams, terms) and absolute duality gaps, from `rows` [X, y] and X'y."""
    x, y = rows[:, :-1], rows[:, -1]
    path, gaps = np.zeros((len(lams), len(moments))), np.empty(len(lams))
    start, scores = np.zeros(len(moments)), kernel.compute_entry_lams(moments)
    noise = ROUNDING_ERROR * np.abs(moments).max()
    working_set, solved_count = start != 0, 0
    while solved_count < len(lams):
        batch = slice(solved_count, solved_count + LAMS_PER_PASS)
        working_set = select_working_set(working_set, scores, MIN_ADDED_TERMS)
        columns = rows.take(np.flatnonzero(working_set), axis=1)
        weights = _solve_working_set(
            columns, y, start[working_set], lams[batch], kernel.select_terms(working_set)
        )
        residuals = y - weights @ columns.T
        correlations = residuals @ x
        path[batch] = 0.0
        path[batch, working_set] = weights
        gaps[batch] = compute_squared_loss_gaps(
            kernel, lams[batch], path[batch], correlations, np.vecdot(residuals, residuals)
        )

        # Continue from the first lam that needs a term outside the working set.
        thresholds = kernel.compute_strengths(lams[batch, None])[0]
        ratios = kernel.compute_feasible_magnitudes(correlations)
        ratios /= (1 + KKT_TOLERANCE) * thresholds + noise
        is_violated = ((ratios > 1) & ~working_set).any(axis=1)
        valid_count = int(np.append(is_violated, True).argmax())
        last = min(valid_count, len(weights) - 1)
        start, scores = path[solved_count + last].copy(), ratios[last:].max(axis=0)
        if valid_count:
            working_set = start != 0
        solved_count += valid_count
    return path, gaps


def _solve_working_set(
    x: Floats, y: Floats, start: Floats, lams: Floats, kernel: ElasticNetKernel
) -> Floats:
    """The lasso keeps no more terms than there are rows, but the elastic net may keep them all."""
    is_strongly_convex = kernel.l1_ratio < 1 and kernel.factors.all()
    if is_strongly_convex and np.count_nonzero(start) > 2 * len(x):
        weights = _solve_dual(x, y, start, lams, kernel)
        if weights is not None:
            return weights
    return ActiveSet(x.T @ x, start, kernel).solve(y @ x, lams)[0]


def _solve_dual(
    x: Floats, y: Floats, start: Floats, lams: Floats, kernel: ElasticNetKernel
) -> Floats | None:
    """Solve the elastic net by Newton's method on its dual, or return None if that fails.

    The residual r minimises  |r|^2 / 2 - y'r + sum(S^2 / factors) / (2 l2),  where S is X'r
    soft-thresholded, and the weights are S / (l2 factors). The function is piecewise quadratic,
    so a full Newton step that changes no sign in S ends at the minimum.
    """
    path, factors = np.empty((len(lams), len(start))), np.full(len(start), kernel.factors)
    residual = y - x @ start
    correlations = residual @ x
    row_gram, active = np.zeros((len(x), len(x))), np.zeros(len(start), dtype=bool)
    for index, lam in enumerate(lams):
        bounds, l2 = kernel.compute_subdifferential(lam), lam * (1 - kernel.l1_ratio)
        for _ in range(MAX_NEWTON_STEPS):
            shrunk = correlations - correlations.clip(*bounds)
            previous, active = active, shrunk != 0
            for sign, changed in ((1, active & ~previous), (-1, previous & ~active)):
                columns = x.compress(changed, axis=1) / np.sqrt(factors[changed])
                row_gram += sign * (columns @ columns.T)
            if l2 <= ROUNDING_ERROR * row_gram.trace():
                return None
            negative_gradient = l2 * (y - residual) - x @ (shrunk / factors)
            step = np.linalg.solve(row_gram + l2 * np.eye(len(x)), negative_gradient)
            correlation_step = step @ x
            for length in 0.5 ** np.arange(40):
                moved = correlations + length * correlation_step
                trial = moved - moved.clip(*bounds)
                is_exact = length == 1 and np.array_equal(np.sign(trial), np.sign(shrunk))
                increase = l2 * length * (residual + length / 2 * step - y) @ step
                if is_exact or increase + (trial - shrunk) / factors @ (trial + shrunk) / 2 < 0:
                    break
            residual, correlations = residual + length * step, moved
            if is_exact:
                break
        else:
            return None
        path[index] = trial / (l2 * factors)
    return path
