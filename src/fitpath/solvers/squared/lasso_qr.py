"""The active-set method on the rows, for the few lams at which the Gram matrix loses precision.

Forming X'X squares the condition number. Here every step has its own QR decomposition, which is
far slower than updating a Cholesky factor, but starts from the Gram matrix's approximate solution.
"""

import numpy as np

from fitpath.inference.arrays import Floats
from fitpath.inference.elastic_net import ElasticNetKernel
from fitpath.solvers.active_set import EPSILON, KKT_TOLERANCE, MAX_STALLED_ITERATIONS
from fitpath.solvers.cholesky import MIN_PIVOT


def refine_solution(
    rows: Floats, start: Floats, lam: float, kernel: ElasticNetKernel
) -> tuple[Floats, float]:
    """Return the optimum (terms,) for `rows`, which are [X, y], and its absolute duality gap."""
    x, y = rows[:, :-1], rows[:, -1]
    l1, l2 = (np.full(len(start), strength) for strength in kernel.compute_strengths(lam))
    lower, upper = kernel.compute_subdifferential(lam)
    norms = np.linalg.norm(x, axis=0)
    weights, signs = start.copy(), np.sign(start)
    best_weights, best_gap, best_objective, stalled_count = start, np.inf, np.inf, 0
    while stalled_count <= MAX_STALLED_ITERATIONS:
        active = np.flatnonzero(signs)
        target, dual = _solve_fixed_signs(x[:, active], y, (l1 * signs)[active], l2[active])
        crossing = np.flatnonzero(target * signs[active] < 0)
        if len(crossing):
            step = target - weights[active]
            lengths = -weights[active[crossing]] / step[crossing]
            weights[active] += lengths.min() * step
            leaving = active[crossing[lengths.argmin()]]
            weights[leaving] = signs[leaving] = 0.0
            continue
        weights[active] = target

        # Rounding error in X'dual is ignored: the gap is that of an X perturbed in its last digits.
        correlations = dual @ x
        noise = 8 * EPSILON * norms * np.linalg.norm(dual)
        optimal = np.where(signs, l1 * signs + l2 * weights, correlations.clip(lower, upper))
        errors = correlations - optimal
        errors -= errors.clip(-noise, noise)
        scales, gaps = kernel.compute_gap(weights[None], (optimal + errors)[None], np.array([lam]))
        residual = y - x @ weights
        gap = float(gaps[0] + np.sum((residual - scales * dual) ** 2) / 2)
        objective = float(residual @ residual / 2) + kernel.compute_value(weights, lam)
        # The gap leaves out unpenalised terms, so there only the objective shows progress.
        if gap < best_gap if kernel.factors.all() else objective < best_objective:
            best_weights, best_gap = weights.copy(), gap
        stalled_count = 0 if objective < best_objective else stalled_count + 1
        best_objective = min(best_objective, objective)

        violations = np.abs(errors) * (signs == 0)
        if (violations <= KKT_TOLERANCE * l1).all():
            break
        entering = violations.argmax()
        signs[entering] = np.sign(errors[entering])
    return kernel.project(best_weights), best_gap


def _solve_fixed_signs(x: Floats, y: Floats, slopes: Floats, l2: Floats) -> tuple[Floats, Floats]:
    """Minimise |y - Xw|^2 / 2 + slopes'w + sum(l2 * w^2) / 2. Return w and the residual.

    The residual comes from Q, as y - Xw would carry the rounding error of large weights.
    """
    row_count, term_count = x.shape
    # The floor keeps R nonsingular, so that dependent terms give a long step to a sign change.
    diagonal = np.maximum(np.sqrt(l2), MIN_PIVOT * np.linalg.norm(x, axis=0))
    q, r = np.linalg.qr(np.vstack([x, np.diag(diagonal)]))
    y = np.concatenate([y, np.zeros(term_count)])
    rotated_slopes = np.linalg.solve(r.T, slopes)
    fitted = y @ q - rotated_slopes
    residual = y - q @ fitted
    residual -= q @ (residual @ q - rotated_slopes)  # one reorthogonalisation is sufficient
    return np.linalg.solve(r, fitted), residual[:row_count]
