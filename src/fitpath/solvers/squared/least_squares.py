"""Least squares and ridge, for any number of lams, from one decomposition."""

import numpy as np

from fitpath.inference.arrays import Floats
from fitpath.solvers.path import ExactPath
from fitpath.solvers.squared.statistics import SufficientStatistics

MIN_LANCZOS_TERMS, TERMS_PER_LANCZOS_STEP = 800, 8
LANCZOS_TOLERANCE, LANCZOS_CHECK_INTERVAL = 1e-11, 10


def solve_ridge_path(statistics: SufficientStatistics, lams: Floats) -> ExactPath:
    """Minimise |y - Xw|^2 / 2 + lam |w|^2 / 2. At lam = 0, return the least-norm solution."""
    is_large = not statistics.is_factor and statistics.term_count >= MIN_LANCZOS_TERMS
    weights = _solve_by_lanczos(statistics, lams) if is_large and lams.all() else None
    if weights is None:
        values, directions, projections = statistics.spectrum
        weights = (values * projections / (values**2 + lams[:, None])) @ directions
    return ExactPath.from_weights(lams, weights, statistics.intercept, np.zeros(len(lams)))


def _solve_by_lanczos(statistics: SufficientStatistics, lams: Floats) -> Floats | None:
    """Return the weights (lams, terms), or None if a full decomposition would be quicker.

    X'X + lam has the same Krylov space for every lam. For nearly uncorrelated terms, such as the
    levels of categories, a small one holds all the solutions.
    """
    gram, moments = statistics.gram, statistics.moments[:-1]
    max_size, norm = len(gram) // TERMS_PER_LANCZOS_STEP, np.linalg.norm(moments)
    basis, projected = np.empty((max_size, len(gram))), np.zeros((max_size, max_size))
    vector, length = moments, norm
    for size in range(1, max_size + 1) if norm else ():
        basis[size - 1] = vector / length
        vector = gram @ basis[size - 1]
        for _ in range(2):  # one pass would lose orthogonality
            overlaps = basis[:size] @ vector
            vector -= overlaps @ basis[:size]
            projected[size - 1, :size] += overlaps
        length = np.linalg.norm(vector)
        if size % LANCZOS_CHECK_INTERVAL == 0 or length <= LANCZOS_TOLERANCE * projected[0, 0]:
            values, vectors = np.linalg.eigh(projected[:size, :size])
            coordinates = (vectors[0] / (np.maximum(values, 0) + lams[:, None])) @ vectors.T
            if length * np.abs(coordinates[:, -1]).max() <= LANCZOS_TOLERANCE:  # the residuals
                return np.asarray(norm * coordinates @ basis[:size])
    return None


def compute_standard_errors(
    statistics: SufficientStatistics, contrasts: Floats, intercept_factors: Floats
) -> Floats:
    """Return the OLS standard error of each `contrasts @ weights + intercept_factors * intercept`.

    `contrasts` is (contrasts, terms) and `intercept_factors` is (contrasts,). The result is NaN
    where a contrast is not estimable. The scale of the row weights has no effect.
    """
    singular_values, directions, projections = statistics.spectrum
    degrees_of_freedom = statistics.row_count - len(singular_values) - 1
    if degrees_of_freedom <= 0:
        return np.full(len(contrasts), np.nan)
    weights = (projections / singular_values) @ directions
    noise_variance = statistics.compute_squared_errors(weights[None])[0] / degrees_of_freedom
    coordinates = contrasts @ directions.T
    variances = ((coordinates / singular_values) ** 2).sum(
        axis=1
    ) + intercept_factors**2 / statistics.total_weight
    is_estimable = (coordinates**2).sum(axis=1) >= (1 - 1e-9) * (contrasts**2).sum(axis=1)
    return np.where(is_estimable, np.sqrt(noise_variance * variances), np.nan)
