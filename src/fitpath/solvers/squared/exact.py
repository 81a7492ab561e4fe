"""The exact path under squared loss, for any elastic-net penalty."""

from dataclasses import replace

import numpy as np

from fitpath.inference.arrays import Floats, Mask
from fitpath.inference.elastic_net import ElasticNetKernel
from fitpath.inference.penalties import Penalty
from fitpath.solvers.duality import compute_squared_loss_gaps
from fitpath.solvers.path import ExactPath
from fitpath.solvers.squared.least_squares import solve_ridge_path
from fitpath.solvers.squared.statistics import SufficientStatistics


def solve_squared_path(
    statistics: SufficientStatistics, penalty: Penalty, lams: Floats
) -> ExactPath:
    """Minimise |y - Xw|^2 / 2 + lam * penalty(w) for each of the decreasing `lams`.

    Gaps are relative to half the squared norm of y, less its fit by the unpenalised terms.
    """
    weights, gaps = np.zeros((len(lams), statistics.term_count)), np.zeros(len(lams))
    if (positive := lams > 0).any():
        weights[positive], gaps[positive] = _solve(statistics, penalty.kernel, lams[positive])
    if not positive.all():
        weights[~positive], gaps[~positive] = _solve_unpenalized(statistics, penalty.kernel)
    return ExactPath.from_weights(lams, weights, statistics.intercept, gaps)


def compute_null_correlations(statistics: SufficientStatistics, penalty: Penalty) -> Floats:
    """Return X'(y - Xw), as (1, terms), at the fit of the unpenalised terms alone."""
    weights = _refit_unpenalized(statistics, penalty.kernel, np.zeros(statistics.term_count))
    return statistics.compute_correlations(weights)[None]


def compute_relative_gap(
    statistics: SufficientStatistics, penalty: Penalty, lam: float, weights: Floats
) -> float:
    """Return the duality gap of `weights` (terms,) at a positive `lam`, over |y|^2 / 2."""
    refitted = _refit_unpenalized(statistics, penalty.kernel, weights)
    errors = statistics.compute_squared_errors(np.array([weights, refitted]))
    correlations = statistics.compute_correlations(refitted)
    (gap,) = compute_squared_loss_gaps(
        penalty.kernel, np.array([lam]), refitted[None], correlations[None], errors[1:]
    )
    return float(max(gap + (errors[0] - errors[1]) / 2, 0) / (statistics.moments[-1] / 2 or 1))


def _solve(
    statistics: SufficientStatistics, kernel: ElasticNetKernel, lams: Floats
) -> tuple[Floats, Floats]:
    """Return the weights (lams, terms) and the relative gaps, for positive `lams`."""
    free = kernel.find_unpenalized(statistics.term_count) & (kernel.signs == 0)
    if free.any():
        reduced, coefficients = _eliminate_terms(statistics, free)
        weights, gaps = np.zeros((len(lams), statistics.term_count)), np.zeros(len(lams))
        if not free.all():
            weights[:, ~free], gaps = _solve(reduced, kernel.select_terms(~free), lams)
        weights[:, free] = coefficients[:, -1] - weights[:, ~free] @ coefficients[:, :-1].T
        return weights, gaps
    if not kernel.is_smooth:
        from fitpath.solvers.squared.lasso import solve_l1_path  # Numba is slow to import

        path = solve_l1_path(statistics, lams, kernel)
        return path.coefficients, path.gaps
    scales = np.full(statistics.term_count, kernel.factors**-0.5)
    if (scales != 1).any():
        statistics = statistics.scale_terms(scales)
    return solve_ridge_path(statistics, lams).coefficients * scales, np.zeros(len(lams))


def _solve_unpenalized(
    statistics: SufficientStatistics, kernel: ElasticNetKernel
) -> tuple[Floats, Floats]:
    """Return the least-squares weights (1, terms) under the sign constraints, and their gap."""
    if kernel.is_constrained:
        return _solve(statistics, replace(kernel, l1_ratio=0.0, factors=np.array(0.0)), np.ones(1))
    return solve_ridge_path(statistics, np.zeros(1)).coefficients, np.zeros(1)


def _refit_unpenalized(
    statistics: SufficientStatistics, kernel: ElasticNetKernel, weights: Floats
) -> Floats:
    """Return `weights` with the unpenalised terms at their optimum, given the other terms."""
    unpenalized, refitted = kernel.find_unpenalized(statistics.term_count), weights.copy()
    if unpenalized.any():
        subproblem = statistics.subtract_fit(weights * ~unpenalized).select_terms(unpenalized)
        solutions, _ = _solve_unpenalized(subproblem, kernel.select_terms(unpenalized))
        refitted[unpenalized] = solutions[0]
    return refitted


def _eliminate_terms(
    statistics: SufficientStatistics, eliminated: Mask
) -> tuple[SufficientStatistics, Floats]:
    """Regress the other terms and y on the `eliminated` terms.

    Returns the statistics of the residuals, and the coefficients (eliminated, other terms + 1).
    """
    matrix, others = statistics.matrix, np.append(~eliminated, True)
    singular_values, directions, _ = statistics.select_terms(eliminated).spectrum
    whitening = directions / singular_values[:, None]
    if statistics.is_factor:
        basis, columns = matrix[:, ~others] @ whitening.T, matrix[:, others]
        projections = basis.T @ columns
        residuals = columns - basis @ projections
        is_spanned = np.linalg.norm(residuals, axis=0) <= 1e-11 * np.linalg.norm(columns, axis=0)
    else:
        projections = whitening @ matrix[np.ix_(~others, others)]
        residuals = matrix[np.ix_(others, others)] - projections.T @ projections
        is_spanned = residuals.diagonal() <= 1e-12 * matrix.diagonal()[others]
        residuals[is_spanned] = 0.0
    residuals[:, is_spanned] = 0.0  # what remains of those columns is rounding error
    return replace(statistics, matrix=residuals, is_level=None), whitening.T @ projections
