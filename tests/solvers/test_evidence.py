import numpy as np
from scipy.optimize import lsq_linear
from sklearn.linear_model import BayesianRidge

from fitpath.solvers.evidence import Quadratic, update_variances

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 8))
Y = X[:, :4] @ [1, -0.5, 0.3, 0.2] + RNG.normal(size=80)
FREE = np.zeros(8)


def create_quadratic():
    return Quadratic((X.T @ X)[None], (X.T @ Y)[None])


def test_the_degrees_of_freedom_sum_to_the_trace_of_the_hat_matrix():
    penalties = np.array([1, 5, 20, 100, 3, 3, np.inf, np.inf])
    weights, degrees_of_freedom = create_quadratic().minimize(penalties, FREE)
    x = X[:, :6]
    solver = np.linalg.solve(x.T @ x + np.diag(penalties[:6]), x.T)
    np.testing.assert_allclose(weights[0], [*solver @ Y, 0, 0])
    np.testing.assert_allclose(degrees_of_freedom.sum(), np.trace(x @ solver))


def test_signs_give_the_bounded_least_squares_solution():
    weights, degrees_of_freedom = create_quadratic().minimize(np.full(8, 4.0), np.ones(8))
    expected = lsq_linear(np.vstack([X, 2 * np.eye(8)]), np.append(Y, FREE), (0, np.inf), "bvls").x
    np.testing.assert_allclose(weights[0], expected, atol=1e-10)
    assert weights[0, 1] == degrees_of_freedom[0, 1] == 0


def test_the_updates_converge_to_scikit_learns_evidence_maximum():
    peer = BayesianRidge(
        tol=1e-12, alpha_1=0, alpha_2=0, lambda_1=0, lambda_2=0, fit_intercept=False
    ).fit(X, Y)
    quadratic, variance = create_quadratic(), 100.0
    for _ in range(30):
        weights, degrees_of_freedom = quadratic.minimize(
            np.full(8, 1 / peer.alpha_ / variance), FREE
        )
        (variance,) = update_variances(
            (weights**2).sum(axis=1), degrees_of_freedom.sum(axis=1), np.array([0])
        )
    np.testing.assert_allclose(variance, 1 / peer.lambda_)


def test_a_group_without_freedom_vanishes_unless_all_are_as_weak():
    pools = np.zeros(2, int)
    assert update_variances(np.array([1, 1e-4]), np.array([3, 0.01]), pools)[1] == 0
    assert update_variances(np.array([1e-4, 1e-4]), np.array([0.01, 0.01]), pools).all()
