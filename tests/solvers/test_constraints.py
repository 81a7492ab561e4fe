"""Penalty factors and sign constraints, in every solver."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import lsq_linear
from sklearn.preprocessing import scale

from fitpath.inference.errors import InputError
from fitpath.inference.linear import Linear
from fitpath.inference.penalties import ElasticNetPenalty
from fitpath.solvers.active_set import solve_bounded_quadratic
from fitpath.solvers.autograd import AutogradSolver, Objective
from fitpath.solvers.losses import HuberLoss, LogLoss, PoissonLoss, SquaredLoss
from fitpath.solvers.proximal import ProximalStepConfig
from fitpath.solvers.smooth import exact as smooth
from fitpath.solvers.smooth.descent import SmoothDescent
from fitpath.solvers.sparse import SparseFeatures
from fitpath.solvers.squared import exact as squared
from fitpath.solvers.squared.descent import SquaredLossDescent
from fitpath.solvers.squared.statistics import SufficientStatistics

seeds = st.integers(0, 2**32 - 1)
l1_ratios = pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
SMOOTH_LOSSES = [LogLoss(2), LogLoss(3), PoissonLoss(), HuberLoss(0.5)]


def generate_problem(seed, loss, row_count, term_count, l1_ratio, is_constrained=True):
    """Return x, y and a penalty with up to four unpenalised terms."""
    rng = np.random.default_rng(seed)
    x = scale(rng.normal(size=(row_count, term_count)) + rng.normal(size=(row_count, 1)))
    y = x[:, :6] @ rng.normal(0, 0.3, 6) + rng.normal(size=row_count)
    if loss.class_count:
        y = np.argsort(np.argsort(y)) * loss.class_count // row_count * 1.0
    else:
        y = rng.poisson(np.exp(y / 2 + 1)) * 1.0 if loss.domain != "finite" else y - y.mean()
    factors = rng.uniform(0.3, 3, term_count)
    factors[:4] *= rng.random(4) < 0.5
    signs = rng.integers(-1, 2, term_count) * is_constrained
    return x, y, ElasticNetPenalty(l1_ratio, factors, signs)


def compute_statistics(x, y, is_factor):
    rows = np.column_stack([x, y])
    return SufficientStatistics(
        rows if is_factor else rows.T @ rows, is_factor, len(x), 0.0, len(x)
    )


def assert_optimal(x, y, loss, penalty, lams, models, tolerance=1e-6):
    """An optimum is a fixed point of the torch modules' proximal gradient step."""
    for lam, weights, intercepts in zip(lams, models.weights, models.intercepts, strict=True):
        linear = Linear(x.shape[1], loss.class_count)
        linear.weight.data, linear.bias.data = torch.tensor(weights), torch.tensor(intercepts)
        loss(linear(torch.tensor(np.asarray(x))), torch.tensor(y)).mean().backward()
        stepped = penalty.prox(linear.weight.data - linear.weight.grad, lam / len(y))
        assert (penalty.kernel.signs * weights >= 0).all()
        assert_allclose(stepped, weights, atol=tolerance)
        assert_allclose(linear.bias.grad, 0, atol=tolerance)


@l1_ratios
@pytest.mark.parametrize("shape", [(60, 12), (20, 30), (15, 700)])
@given(seed=seeds, is_factor=st.booleans(), is_constrained=st.booleans())
def test_squared_paths_are_optimal(l1_ratio, shape, seed, is_factor, is_constrained):
    x, y, penalty = generate_problem(seed, SquaredLoss(), *shape, l1_ratio, is_constrained)
    x[:, 6], x[:, 7], x[:, 3] = x[:, 0], 0, x[:, 1] - x[:, 2]  # dependent and constant terms
    lams = np.array([30, 3, 0.01, 0])
    statistics = compute_statistics(x, y, is_factor or shape[1] > 100)
    path = squared.solve_squared_path(statistics, penalty, lams)
    assert path.converged
    assert_optimal(x, y, SquaredLoss(), penalty, lams, path.models, 1e-8)
    assert np.abs(path.coefficients).max() < 1e3


@l1_ratios
@pytest.mark.parametrize("loss", SMOOTH_LOSSES, ids=str)
@pytest.mark.parametrize(("shape", "last_lam"), [((200, 12), 0), ((60, 520), 1)])
@pytest.mark.parametrize("seed", range(3))
def test_smooth_paths_are_optimal(l1_ratio, loss, shape, last_lam, seed):
    x, y, penalty = generate_problem(seed, loss, *shape, l1_ratio, is_constrained=seed > 0)
    lams = np.array([30.0, 3, last_lam])
    path = smooth.solve_smooth_path(x, y, np.ones(len(y)), loss, penalty, lams, tolerance=1e-15)
    assert path.converged
    assert_optimal(x, y, loss, penalty, lams, path.models)


@pytest.mark.parametrize("is_constrained", [False, True])
@pytest.mark.parametrize("loss", [LogLoss(2), PoissonLoss()], ids=str)
def test_sparse_features_with_unpenalized_levels(loss, is_constrained):
    dense, y, _ = generate_problem(0, loss, 400, 6, 0)
    ones = np.hstack([np.eye(3)[np.arange(400) % 3], np.eye(20)[np.arange(400) % 20]])
    x = SparseFeatures(dense, sparse.csr_array(ones), ones.mean(axis=0), np.arange(29) >= 6)
    signs = np.arange(29) % 2 * is_constrained
    penalty, lams = ElasticNetPenalty(0, np.repeat([1, 0, 2], [6, 3, 20]), signs), np.array([2.0])
    path = smooth.solve_smooth_path(x, y, np.ones(400), loss, penalty, lams, tolerance=1e-15)
    assert_optimal(x, y, loss, penalty, lams, path.models)


@pytest.mark.parametrize("loss", [SquaredLoss(), *SMOOTH_LOSSES], ids=str)
@pytest.mark.parametrize("seed", range(4))
def test_the_first_penalized_term_enters_at_max_lam(loss, seed):
    x, y, penalty = generate_problem(seed, loss, 200, 12, 1)
    if isinstance(loss, SquaredLoss):
        module, arguments = squared, (compute_statistics(x, y, seed % 2 == 0), penalty)
        solve = squared.solve_squared_path
    else:
        module, arguments = smooth, (x, y, np.ones(200), loss, penalty)
        solve = partial(smooth.solve_smooth_path, tolerance=1e-15)
    max_lam = penalty.compute_max_lam(module.compute_null_correlations(*arguments))
    weights = solve(*arguments, max_lam * np.array([1.0001, 0.9999])).models.weights
    assert [w[:, penalty.kernel.factors > 0].any() for w in weights] == [False, True]


@l1_ratios
@pytest.mark.parametrize("lam", [0.0, 10.0])
@pytest.mark.parametrize("loss", [SquaredLoss(), *SMOOTH_LOSSES], ids=str)
def test_descent_is_feasible_at_every_step_and_ends_optimal(loss, lam, l1_ratio):
    x, y, penalty = generate_problem(1, loss, 200, 8, l1_ratio)
    statistics = compute_statistics(x, y, is_factor=False)
    config = ProximalStepConfig(lam, penalty, 1 / statistics.curvature, momentum=True)
    if isinstance(loss, SquaredLoss):
        descent = SquaredLossDescent(statistics, config)
    else:
        descent = SmoothDescent(x, y, np.ones(200), loss, config, adaptive=True)
    models = descent.advance(5000)
    assert (models.weights * penalty.kernel.signs >= 0).all()
    assert_optimal(x, y, loss, penalty, [lam], models[-1:], 1e-5)


@l1_ratios
@given(seed=seeds)
def test_the_gap_of_a_descent_step_bounds_its_excess_objective(l1_ratio, seed):
    x, y, penalty = generate_problem(seed, SquaredLoss(), 60, 8, l1_ratio)
    statistics = compute_statistics(x, y, seed % 2 == 0)
    config = ProximalStepConfig(5.0, penalty, 1 / statistics.curvature, momentum=True)
    optimum = squared.solve_squared_path(statistics, penalty, np.array([5.0])).coefficients
    weights = np.vstack([SquaredLossDescent(statistics, config).advance(10).weights[:, 0], optimum])
    values = [np.sum((y - x @ w) ** 2) / 2 + 5 * penalty(torch.tensor(w)).item() for w in weights]
    gaps = [squared.compute_relative_gap(statistics, penalty, 5.0, w) for w in weights]
    assert (np.subtract(values, values[-1]) / (y @ y / 2) <= np.add(gaps, 1e-12)).all()
    assert gaps[-1] <= 1e-8


@pytest.mark.parametrize("lam", [0.0, 10.0])
@pytest.mark.parametrize(
    ("optimizer", "l1_ratio"),
    [(partial(torch.optim.SGD, lr=0.2), 1), (partial(torch.optim.Adam, lr=0.03), 0)],
)
def test_autograd_is_feasible_at_every_step_and_ends_optimal(optimizer, l1_ratio, lam):
    x, y, penalty = generate_problem(1, SquaredLoss(), 200, 8, l1_ratio)
    objective = Objective(*map(torch.tensor, (x, y, np.ones(200))), SquaredLoss(), lam, penalty)
    modules = AutogradSolver(Linear(8), objective, optimizer, 200, 0, "").advance(200).modules
    weights = np.array([module.weight.detach().numpy() for module in modules])
    exact = squared.solve_squared_path(compute_statistics(x, y, True), penalty, np.array([lam]))
    assert (weights * penalty.kernel.signs >= 0).all()
    assert_allclose(weights[-1], exact.coefficients, atol=1e-3)


def test_lbfgs_rejects_sign_constraints():
    x, y, penalty = generate_problem(1, SquaredLoss(), 20, 8, 0)
    objective = Objective(*map(torch.tensor, (x, y, np.ones(20))), SquaredLoss(), 0.0, penalty)
    with pytest.raises(InputError, match=r"L-BFGS cannot .* sign constraints"):
        AutogradSolver(Linear(8), objective, torch.optim.LBFGS, 20, 0, "")


@given(seeds, st.sampled_from([10, 80]), st.booleans())
@example(153, 10, False)  # these start with more nonzero weights than the Gram matrix's rank
@example(216, 10, True)
def test_bounded_quadratics_match_scipy(seed, row_count, has_start):
    x, y, penalty = generate_problem(seed, SquaredLoss(), row_count, 25, 0)
    x[:, 6], x[:, 7] = x[:, 0], 0
    x *= np.geomspace(1e-2, 1e2, 25)
    signs = penalty.kernel.signs
    start = np.random.default_rng(seed).normal(size=25) if has_start else None
    actual = solve_bounded_quadratic(x.T @ x, y @ x, signs, start)
    bounds = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
    expected = lsq_linear(x, y, bounds, method="bvls", tol=1e-14).x
    assert (actual * signs >= 0).all()
    assert_allclose(x @ actual, x @ expected, atol=1e-6)


@pytest.mark.parametrize("start", [None, -np.ones(3)])
def test_a_bounded_quadratic_whose_constraints_all_bind(start):
    assert not solve_bounded_quadratic(np.eye(3), -np.ones(3), np.ones(3), start).any()
