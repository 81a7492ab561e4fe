"""Minimise  w'Gw / 2 - m'w + lam * penalty(w)  by an active-set method.

With the nonzero terms and their signs fixed, the problem is a linear system. The method steps
towards its solution, drops a term whose weight reaches zero on the way, then adds terms whose
correlation with the residual exceeds their L1 strength. The system's Cholesky factor is updated,
not recomputed. Unlike coordinate descent, it is not slowed by collinear terms.
"""

from contextlib import suppress

import numpy as np

from fitpath.inference.arrays import Floats, Ints, Mask
from fitpath.inference.compiled import compiled
from fitpath.inference.elastic_net import ElasticNetKernel
from fitpath.solvers.cholesky import append_column, compiled_helper, drop_column, solve_cholesky

EPSILON = float(np.finfo(np.float64).eps)
KKT_TOLERANCE = 1e-10  # a relative error in the optimality conditions; the gap is of its order
MAX_STALLED_ITERATIONS = 20  # without a lower objective; after them only rounding error remains


def select_working_set(required: Mask, scores: Floats, min_added: int) -> Mask:
    """Return `required` plus the best-scoring other terms: a third as many, or `min_added`."""
    selected, added_count = required.copy(), max(min_added, np.count_nonzero(required) // 3)
    selected.flat[np.argsort(np.where(required, np.inf, -scores), axis=None)[:added_count]] = True
    return selected


def solve_bounded_quadratic(
    gram: Floats, moments: Floats, signs: Floats, start: Floats | None = None
) -> Floats:
    """Return the w that minimises w'Gw / 2 - m'w subject to signs * w >= 0.

    `gram` (terms, terms) is positive semi-definite, and `moments` (terms,) lie in its range.
    `signs` are -1, 0 (unconstrained) or 1. `start` is a nearby solution, feasible or not. The
    SciPy equivalent is `lsq_linear(method="bvls")` on a square root of `gram`.
    """
    from scipy.linalg import cho_factor, cho_solve, lapack  # slow to import

    if start is None:
        damping = np.where(gram.diagonal() > 0, 1e-8 * gram.diagonal(), 1.0)
        start = cho_solve(cho_factor(gram + np.diag(damping)), moments)
    kernel = ElasticNetKernel.create(0.0, signs=signs)
    # The initial terms must be linearly independent, so pivoted Cholesky selects them.
    nonzero = np.flatnonzero(kernel.project(start) * gram.diagonal())
    initial, norms = np.zeros(len(gram)), np.sqrt(gram.diagonal()[nonzero])
    _, pivots, rank, _ = lapack.dpstrf(
        gram[np.ix_(nonzero, nonzero)] / norms / norms[:, None], 1e-10
    )
    independent = nonzero[pivots[:rank] - 1]
    initial[independent] = start[independent]
    solver = ActiveSet(gram, initial, kernel)
    return np.asarray(solver.solve(moments, np.zeros(1))[0][0])


class ActiveSet:
    """The solver for one `gram` (terms, terms); each solve warm-starts the next.

    `start` (terms,) must satisfy the sign constraints of `kernel`.
    """

    def __init__(self, gram: Floats, start: Floats, kernel: ElasticNetKernel) -> None:
        term_count = len(gram)
        self._gram = np.require(gram, np.float64, ["C", "W"])
        self._weights = np.array(start, dtype=np.float64)
        self._l1_ratio = kernel.l1_ratio
        self._factors = np.full(term_count, kernel.factors)
        self._constraints = np.full(term_count, kernel.signs)
        # Upper triangular U, where U'U = G + shift * diag(factors) in the active terms.
        self._cholesky = np.empty((term_count, term_count))
        self._active = np.empty(term_count, dtype=np.int64)  # the term of each column of U
        self._size, self._shift = 0, -1.0  # no l2 is negative, so the first solve factorises

    def solve(self, moments: Floats, lams: Floats) -> tuple[Floats, Floats]:
        """Return the weights w and the correlations m - Gw, both (lams, terms)."""
        term_count, l2s = len(self._gram), lams * (1.0 - self._l1_ratio)
        if l2s[0] != self._shift:
            self._factorize(float(l2s[0]))
        path, correlations = np.empty((2, len(lams), term_count))
        self._size, self._shift = _solve_path(
            self._gram, np.array(moments, np.float64), lams * self._l1_ratio, l2s,
            self._factors, self._constraints,
            self._weights, self._cholesky, self._active, self._size, self._shift,
            path, correlations, np.empty((6, term_count)),
        )  # fmt: skip
        return path, correlations

    def _factorize(self, shift: float) -> None:
        """LAPACK is many times faster than `append_column`, which handles dependent terms."""
        # Small weights go last: they are the likeliest to leave, and last columns drop cheaply.
        active = np.argsort(-np.abs(self._weights))[: np.count_nonzero(self._weights)]
        size, matrix = len(active), self._gram[np.ix_(active, active)]
        matrix.flat[:: size + 1] += shift * self._factors[active]
        with suppress(np.linalg.LinAlgError):
            self._cholesky[:size, :size] = np.linalg.cholesky(matrix.T, upper=True)
            self._active[:size], self._size, self._shift = active, size, shift


@compiled(fastmath={"reassoc", "contract"}, no_cfunc_wrapper=True)
def _solve_path(
    gram: Floats, moments: Floats, l1s: Floats, l2s: Floats, factors: Floats, constraints: Floats,
    weights: Floats, cholesky: Floats, active: Ints, size: int, shift: float,
    path: Floats, correlations: Floats, workspace: Floats,
) -> tuple[int, float]:  # fmt: skip
    """Fill `path` and `correlations`, and return the new `size` and `shift`."""
    term_count = len(moments)
    signs, residual, violations = workspace[0], workspace[1], workspace[2]
    norms, stops_at_zero, scratch = workspace[3], workspace[4], workspace[5]
    for j in range(term_count):
        norms[j] = gram[j, j] ** 0.5
        signs[j] = (weights[j] > 0) - (weights[j] < 0)
        stops_at_zero[j] = l1s[0] * factors[j] > 0 or constraints[j] != 0
    for a in range(size):
        if signs[active[a]] == 0:  # a nonzero sign marks a term as active
            signs[active[a]] = -1.0 if constraints[active[a]] < 0 else 1.0
    batch_size, extra_steps = 1, 0
    for lam_index in range(len(l1s)):
        l1, l2, correlation = l1s[lam_index], l2s[lam_index], correlations[lam_index]
        iteration, stalled_count, best_objective = 0, 0, np.inf
        while True:
            # A factorisation for a larger l2 still gives descent, in more steps. It is reused
            # until those steps have cost as much as a new one.
            is_stale = 6 * extra_steps >= size or stalled_count > MAX_STALLED_ITERATIONS // 4
            if shift < l2 or (shift > l2 and is_stale):
                size, shift, extra_steps, stalled_count = 0, l2, 0, 0
                for j in range(term_count):
                    if signs[j] != 0:
                        append_column(gram, cholesky, active, size, j, shift * factors[j], scratch)
                        size += 1

            is_unchanged = lam_index > 0 and iteration == 0
            for j in range(term_count):
                correlation[j] = correlations[lam_index - 1, j] if is_unchanged else moments[j]
            objective = magnitude = 0.0
            for a in range(size):
                i = active[a]
                weight = weights[i]
                magnitude += abs(weight) * norms[i]
                if not is_unchanged:
                    for j in range(term_count):
                        correlation[j] -= weight * gram[i, j]

            is_stationary = True
            for j in range(term_count):
                threshold = l1 * factors[j]
                error = correlation[j] - l2 * factors[j] * weights[j] - threshold * signs[j]
                noise = KKT_TOLERANCE * threshold
                noise += 4 * EPSILON * (abs(moments[j]) + norms[j] * magnitude)
                objective += weights[j] * (threshold * signs[j] - error - moments[j]) / 2
                residual[j], violations[j] = error, 0.0
                if signs[j] != 0:
                    is_stationary &= abs(error) <= noise
                elif abs(error) - threshold > noise and constraints[j] * error >= 0:
                    violations[j] = (abs(error) - threshold) / norms[j]
            stalled_count += 1
            if objective < best_objective:
                stalled_count, best_objective = 0, objective
            if stalled_count > MAX_STALLED_ITERATIONS:
                break

            # The violations are informative only once the active terms have moved for this lam.
            previous_size = size
            max_size = size + (batch_size if is_stationary or iteration > 0 else 0)
            while size < max_size:
                j, largest = -1, 0.0
                for i in range(term_count):
                    if violations[i] > largest:
                        j, largest = i, violations[i]
                if j < 0:
                    break
                violations[j] = -1.0  # marks the term as entering
                is_independent = append_column(
                    gram, cholesky, active, size, j, shift * factors[j], scratch
                )
                # A dependent term gives a long step along the null direction, which ends by
                # dropping the term that it replaces. That must be the iteration's only change.
                if not is_independent and l1 == 0:
                    continue  # without L1, such a step cannot lower the objective
                if is_independent or size == previous_size:
                    signs[j] = 1.0 if residual[j] > 0 else -1.0
                    residual[j] -= l1 * factors[j] * signs[j]
                    size += 1
                    if not is_independent:
                        break
                else:
                    max_size -= 1
            has_grown = size > previous_size
            if is_stationary and not has_grown:
                break

            size, step_count = _minimize_active(
                cholesky, active, size, shift - l2, factors, stops_at_zero,
                weights, signs, residual, scratch,
            )  # fmt: skip
            extra_steps += step_count
            iteration += 1
            # Independent terms are best added many at once, and collinear ones singly.
            retained_count = 0
            for a in range(size):
                retained_count += violations[active[a]] < 0
            if has_grown:
                batch_size = 2 * retained_count if retained_count else 1
        for j in range(term_count):
            path[lam_index, j] = weights[j]
    return size, shift


@compiled_helper
def _minimize_active(
    cholesky: Floats, active: Ints, size: int, excess_shift: float,
    factors: Floats, stops_at_zero: Floats,
    weights: Floats, signs: Floats, residual: Floats, step: Floats,
) -> tuple[int, int]:  # fmt: skip
    """Minimise over the active terms. Return their count, and the steps that `excess_shift` cost.

    `residual` is minus the objective's gradient. The factorised matrix has `excess_shift * factors`
    too much on its diagonal.
    """
    extra_steps, first_decrease = 0, 0.0
    while True:
        for a in range(size):
            step[a] = residual[active[a]]
        decrease = solve_cholesky(cholesky, size, step)

        length, leaving = 1.0, -1
        for a in range(size):
            j = active[a]
            if stops_at_zero[j] and signs[j] * (weights[j] + length * step[a]) < 0:
                length, leaving = -weights[j] / step[a], a
        for a in range(size):
            j = active[a]
            weights[j] += length * step[a]
            residual[j] += length * (excess_shift * factors[j] * step[a] - residual[j])

        if leaving >= 0:
            weights[active[leaving]] = 0.0
            for a in range(size - 1, -1, -1):  # also every entering term whose step is infeasible
                j = active[a]
                if stops_at_zero[j] and signs[j] * weights[j] <= 0 and signs[j] * step[a] < 0:
                    weights[j] = signs[j] = 0.0
                    drop_column(cholesky, active, size, a)
                    size -= 1
        elif excess_shift > 0 and decrease > 1e-4 * first_decrease and 6 * extra_steps < size:
            first_decrease = first_decrease if extra_steps else decrease
            extra_steps += 1
        else:
            return size, extra_steps
