import numpy as np
import pytest
from sklearn.preprocessing import scale

from fitpath.solvers.squared.least_squares import solve_ridge_path
from fitpath.solvers.squared.statistics import SufficientStatistics

ROW_COUNT, TERM_COUNT = 6000, 800


def generate_terms(kind, rng):
    if kind == "correlated":
        mixing = np.geomspace(1, 1e-3, TERM_COUNT)[:, None] * rng.normal(size=(TERM_COUNT,) * 2)
        return rng.normal(size=(ROW_COUNT, TERM_COUNT)) @ mixing
    category_count = 2 if kind == "two categories" else 1
    levels = np.eye(TERM_COUNT // category_count)
    codes = [rng.permutation(ROW_COUNT) % len(levels) for _ in range(category_count)]
    return np.hstack([levels[each] for each in codes])


@pytest.mark.parametrize("kind", ["one category", "two categories", "correlated"])
def test_many_terms_give_the_solution_of_the_normal_equations(kind):
    rng = np.random.default_rng(0)
    x = scale(generate_terms(kind, rng))
    columns = np.c_[x, scale(x @ rng.normal(size=TERM_COUNT) + rng.normal(size=ROW_COUNT))]
    statistics = SufficientStatistics(columns.T @ columns, False, ROW_COUNT)
    lams = ROW_COUNT * np.array([1e3, 1, 1e-3, 1e-6])

    weights = solve_ridge_path(statistics, lams).coefficients

    for lam, actual in zip(lams, weights, strict=True):
        matrix = statistics.gram + lam * np.eye(TERM_COUNT)
        expected = np.linalg.solve(matrix, statistics.moments[:-1])
        np.testing.assert_allclose(actual, expected, atol=1e-7 * np.abs(expected).max())
    is_decomposed = "spectrum" in vars(statistics)
    assert is_decomposed == (kind == "correlated")
