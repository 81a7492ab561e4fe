"""The exact lasso and elastic-net path, each point certified by its duality gap.

minimise  1/2 |y - Xw|^2 + lam * (l1_ratio * |w|_1 + (1 - l1_ratio)/2 * |w|^2)
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from fitpath.inference.arrays import Floats
from fitpath.inference.elastic_net import ElasticNetKernel
from fitpath.inference.errors import InputError
from fitpath.solvers.active_set import EPSILON, ActiveSet
from fitpath.solvers.duality import TOLERANCE, compute_squared_loss_gaps
from fitpath.solvers.path import ExactPath
from fitpath.solvers.squared.lasso_levels import is_elimination_faster, solve_levels_path
from fitpath.solvers.squared.lasso_qr import refine_solution
from fitpath.solvers.squared.lasso_wide import solve_wide_path
from fitpath.solvers.squared.least_squares import solve_ridge_path
from fitpath.solvers.squared.statistics import SufficientStatistics


def solve_l1_path(
    statistics: SufficientStatistics, lams: Floats, kernel: ElasticNetKernel
) -> ExactPath:
    """Return the optima for positive, decreasing `lams`; gaps are relative to |y|^2 / 2.

    `kernel` has an L1 part or sign constraints.
    """
    return _solve_certified_path(statistics, lams, kernel, lambda: _compute_square_root(statistics))


def lasso_path(X: ArrayLike, y: ArrayLike, lams: ArrayLike, l1_ratio: float = 1.0) -> ExactPath:
    """Solve the lasso or elastic net for each of `lams`, on X and y as given, with no intercept.

    The result has `coefficients` of shape (lams, columns) in the order of `lams`, their relative
    duality `gaps`, and `converged`, which says that none exceeds 1e-8. scikit-learn's `alpha` is
    `lam` divided by the number of rows.
    """
    X, y, lams = _validate_arguments(X, y, lams, l1_ratio)
    statistics = _compute_statistics(X, y)

    def compute_factor() -> Floats:
        if statistics.is_factor:
            return statistics.matrix
        return np.asarray(np.linalg.qr(np.column_stack([X, y]), "r"))

    order = np.argsort(-lams, kind="stable")
    l1_indices, ridge_indices = np.split(order, [np.count_nonzero(lams * l1_ratio)])
    weights, gaps = np.empty((len(lams), X.shape[1])), np.zeros(len(lams))
    if len(l1_indices):
        path = _solve_certified_path(
            statistics, lams[l1_indices], ElasticNetKernel.create(l1_ratio), compute_factor
        )
        weights[l1_indices], gaps[l1_indices] = path.coefficients, path.gaps
    if len(ridge_indices):
        weights[ridge_indices] = solve_ridge_path(
            SufficientStatistics(compute_factor(), True, len(y), row_count=len(y)),
            lams[ridge_indices],
        ).coefficients
    return ExactPath.from_weights(lams, weights, 0.0, gaps)


def _solve_certified_path(
    statistics: SufficientStatistics,
    lams: Floats,
    kernel: ElasticNetKernel,
    compute_factor: Callable[[], Floats],
) -> ExactPath:
    """`compute_factor` returns rows [X, y]; it is called only if X'X loses too much precision."""
    moments, squares = statistics.moments[:-1], statistics.moments[-1]
    if not moments.any():
        zeros = np.zeros((len(lams), statistics.term_count))
        return ExactPath.from_weights(lams, zeros, statistics.intercept, np.zeros(len(lams)))
    if statistics.is_wide:
        weights, gaps = solve_wide_path(statistics.matrix, moments, lams, kernel)
    else:
        weights, correlations = _solve_gram_path(statistics, lams, kernel)
        errors = np.abs(squares - np.vecdot(weights, moments + correlations))
        gaps = compute_squared_loss_gaps(kernel, lams, weights, correlations, errors)
        # Add a bound on the effect of the Gram matrix's rounding error.
        gaps += EPSILON * (np.abs(weights) @ np.sqrt(statistics.gram.diagonal())) ** 2
    gaps = np.maximum(gaps, 0.0) / (squares / 2)

    # A tenth of the tolerance leaves a margin for rounding error in an independent check.
    inaccurate = np.flatnonzero(~(gaps <= TOLERANCE / 10))
    if len(inaccurate):
        rows = compute_factor()
        for i in inaccurate:
            start = weights[i if i == 0 or gaps[i] < 1e-3 else i - 1]
            refined, gap = refine_solution(rows, start, lams[i], kernel)
            if not gap / (squares / 2) > gaps[i]:
                weights[i], gaps[i] = refined, max(gap, 0.0) / (squares / 2)
    return ExactPath.from_weights(lams, weights, statistics.intercept, gaps)


def _solve_gram_path(
    statistics: SufficientStatistics, lams: Floats, kernel: ElasticNetKernel
) -> tuple[Floats, Floats]:
    """Return the weights w and the correlations X'(y - Xw), both (lams, terms)."""
    gram, moments, is_level = statistics.gram, statistics.moments[:-1], statistics.is_level
    if is_level is None or not is_elimination_faster(is_level):
        return ActiveSet(gram, np.zeros(len(gram)), kernel).solve(moments, lams)
    weights = solve_levels_path(gram, moments, lams, kernel, is_level)
    return weights, moments - weights @ gram


def _compute_square_root(statistics: SufficientStatistics) -> Floats:
    """Return rows that have the Gram matrix of `statistics`."""
    if statistics.is_factor:
        return statistics.matrix
    norms = np.sqrt(statistics.matrix.diagonal())
    divisors = np.where(norms > 0, norms, 1.0)
    values, vectors = np.linalg.eigh(statistics.matrix / np.outer(divisors, divisors))
    significant = values > len(values) * EPSILON * values[-1]
    return np.asarray(np.sqrt(values[significant, None]) * vectors.T[significant] * norms)


def _compute_statistics(x: Floats, y: Floats) -> SufficientStatistics:
    """A value that is not finite shows in the sums of squares, so X needs no pass of its own."""
    row_count, term_count = x.shape
    with np.errstate(over="ignore", invalid="ignore"):
        if row_count < term_count:
            matrix = np.column_stack([x, y])
            squares = np.einsum("ij,ij->j", matrix, matrix)
        else:
            matrix = np.empty((term_count + 1, term_count + 1))
            matrix[:-1, :-1] = x.T @ x
            matrix[-1, :-1] = matrix[:-1, -1] = y @ x
            matrix[-1, -1] = np.einsum("i,i", y, y)
            squares = matrix.diagonal()
    if not np.isfinite(squares).all():
        column = np.isfinite(squares).argmin()
        source = "y" if column == term_count else f"Column {column} of X"
        raise InputError(
            f"{source} holds NaN, infinity or a value too large to square. "
            "Drop or fill those rows, or rescale."
        )
    return SufficientStatistics(matrix, is_factor=row_count < term_count, total_weight=row_count)


def _validate_arguments(
    x: ArrayLike, y: ArrayLike, lams: ArrayLike, l1_ratio: float
) -> tuple[Floats, Floats, Floats]:
    x, y, lams = (
        _convert_to_floats("X", x),
        _convert_to_floats("y", y),
        np.atleast_1d(_convert_to_floats("lams", lams)),
    )
    if x.ndim != 2 or len(x) == 0:
        raise InputError(f"X must be (rows, columns) with at least one row, not {x.shape}.")
    if y.shape not in ((len(x),), (len(x), 1)):
        raise InputError(f"y must have one value for each of X's {len(x)} rows, not {y.shape}.")
    if lams.ndim != 1:
        raise InputError(f"lams must be a number or a flat list, not of shape {lams.shape}.")
    if not (valid := np.isfinite(lams) & (lams >= 0)).all():
        raise InputError(f"lams must be finite and not negative, but one is {lams[~valid][0]}.")
    if not 0 <= l1_ratio <= 1:
        raise InputError(f"l1_ratio must be from 0 (ridge) to 1 (lasso), not {l1_ratio}.")
    return x, y.ravel(), lams


def _convert_to_floats(name: str, values: ArrayLike) -> Floats:
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a dense array of numbers: {error}") from None
