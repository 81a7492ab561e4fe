"""Poisson, Tweedie, gamma and Huber regression, by Newton's method, descent and autograd."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import HuberRegressor, TweedieRegressor
from sklearn.preprocessing import scale

from fitpath.inference.linear import Linear
from fitpath.inference.links import LogLink
from fitpath.inference.penalties import ElasticNetPenalty
from fitpath.solvers.autograd import AutogradSolver, Objective
from fitpath.solvers.losses import GammaLoss, HuberLoss, PoissonLoss, TweedieLoss
from fitpath.solvers.path import Status
from fitpath.solvers.proximal import ProximalStepConfig
from fitpath.solvers.smooth.descent import SmoothDescent
from fitpath.solvers.smooth.exact import compute_null_correlations, solve_smooth_path
from fitpath.solvers.sparse import SparseFeatures

RIDGE, LASSO, ZERO = ElasticNetPenalty(0), ElasticNetPenalty(1), np.zeros(1)
LOG_LINK_LOSSES = [PoissonLoss(), TweedieLoss(1.5), GammaLoss()]
all_losses = pytest.mark.parametrize("loss", [*LOG_LINK_LOSSES, HuberLoss(0.5)], ids=str)


def generate_problem(loss, row_count=300, term_count=5, seed=0):
    """Return x, y, weight and offset."""
    rng = np.random.default_rng(seed)
    x = scale(rng.normal(size=(row_count, term_count)) + rng.normal(size=(row_count, 1)))
    offset = rng.normal(0, 0.5, row_count)
    mean = np.exp(x[:, :3] @ [0.6, -0.4, 0.2] + offset)
    y = rng.gamma(2, mean / 2) if loss.domain == "positive" else rng.poisson(mean) * 1.0
    return x, y, rng.uniform(0.2, 2, row_count), offset


def get_parameters(models):
    return np.append(models.intercepts[-1], models.weights[-1])


def assert_optimal(x, y, weight, loss, penalty, path, offset=0.0):
    """Check the Karush-Kuhn-Tucker conditions, relative to the size of each gradient's terms."""
    assert path.converged
    for lam, w, outputs in zip(
        path.lams, path.coefficients, path.models.compute_outputs(x), strict=True
    ):
        residuals = -loss.compute_gradient_hessian(outputs[:, 0] + offset, y)[0] * weight
        correlations = residuals @ x - lam * (1 - penalty.l1_ratio) * w
        l1, tolerance = lam * penalty.l1_ratio, 1e-6 * np.abs(residuals).sum()
        expected = np.where(w, l1 * np.sign(w), correlations.clip(-l1, l1))
        assert_allclose(correlations, expected, atol=tolerance)
        assert abs(residuals.sum()) <= tolerance


def fit_reference(x, y, weight, power, offset=0.0):
    """An offset is equivalent to a rate, with the weights scaled by exposure^(2 - power)."""
    reference = TweedieRegressor(power=power, alpha=0, solver="newton-cholesky", tol=1e-12)
    reference.fit(x, y / np.exp(offset), weight * np.exp((2 - power) * offset))
    return np.append(reference.intercept_, reference.coef_)


@pytest.mark.parametrize("loss", LOG_LINK_LOSSES, ids=str)
@pytest.mark.parametrize("unit", [1e-6, 1, 1e9])
def test_unpenalized_fits_match_scikit_learn_in_any_unit(loss, unit):
    x, y, weight, offset = generate_problem(loss, 5000)
    weight[:10] = 0
    path = solve_smooth_path(x, y * unit, weight, loss, RIDGE, ZERO, offset=offset)
    expected = fit_reference(x, y, weight, loss.power, offset)
    expected[0] += np.log(unit)
    assert path.converged
    assert_allclose(get_parameters(path.models), expected, atol=1e-7, rtol=0)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e9])
def test_huber_matches_scikit_learn_in_any_unit(unit):
    x, y, weight, _ = generate_problem(HuberLoss(1))
    reference = HuberRegressor(alpha=0, tol=1e-12, max_iter=1000).fit(x, y, weight)
    loss = HuberLoss(reference.epsilon * reference.scale_ * unit)
    path = solve_smooth_path(x, y * unit, weight, loss, RIDGE, ZERO)
    assert_optimal(x, y * unit, weight, loss, RIDGE, path)
    # scikit-learn's L-BFGS stops on the objective's relative decrease, which limits its accuracy.
    expected = np.append(reference.intercept_, reference.coef_)
    assert_allclose(get_parameters(path.models) / unit, expected, atol=1e-4)
    # Given the rows within delta, the optimum solves a linear system.
    terms, delta = np.column_stack([np.ones(len(x)), x]), loss.delta / unit
    errors = y - terms @ expected
    is_inside = np.abs(errors) <= delta
    gram = (terms.T * weight * is_inside) @ terms
    sums = (weight * np.where(is_inside, y, delta * np.sign(errors))) @ terms
    assert_allclose(get_parameters(path.models) / unit, np.linalg.solve(gram, sums), atol=1e-8)


@pytest.mark.parametrize(
    ("name", "target", "loss"),
    [("insurance", "Claims", PoissonLoss()), ("medexp", "med", TweedieLoss(1.5))],
)
def test_public_tables_match_scikit_learn(public_data, name, target, loss):
    table = pd.read_csv(public_data / "real" / f"{name}.csv").dropna()
    offset = (
        np.log(table.pop("Holders").to_numpy()) if name == "insurance" else np.zeros(len(table))
    )
    x = scale(pd.get_dummies(table.drop(columns=target), drop_first=True).to_numpy(float))
    y, weight = table[target].to_numpy(float), np.ones(len(x))
    path = solve_smooth_path(x, y, weight, loss, RIDGE, ZERO, offset=offset)
    expected = fit_reference(x, y, weight, loss.power, offset)
    assert_allclose(get_parameters(path.models), expected, atol=1e-7)


@all_losses
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("shape", [(300, 80), (30, 600)])
def test_penalized_paths_are_optimal(loss, l1_ratio, shape):
    x, y, weight, offset = generate_problem(loss, *shape)
    penalty = ElasticNetPenalty(l1_ratio)
    max_lam = penalty.compute_max_lam(
        compute_null_correlations(x, y, weight, loss, penalty, offset)
    )
    lams = max_lam * np.geomspace(2, 0.01, 5)
    path = solve_smooth_path(x, y, weight, loss, penalty, lams, tolerance=1e-15, offset=offset)
    assert_optimal(x, y, weight, loss, penalty, path, offset)


@all_losses
@pytest.mark.parametrize("penalty", [RIDGE, LASSO], ids=str)
def test_a_loose_tolerance_holds_for_the_objective(loss, penalty):
    x, y, weight, _ = generate_problem(loss, 4000, 70)
    lams = np.geomspace(3000, 0.1, 25)

    def compute_objectives(tolerance):
        path = solve_smooth_path(x, y, weight, loss, penalty, lams, tolerance=tolerance)
        losses = [
            loss.compute_losses(outputs, y) @ weight for outputs in path.models.compute_outputs(x)
        ]
        return losses + lams * [penalty(torch.tensor(w)).item() for w in path.coefficients]

    assert_allclose(compute_objectives(1e-5), compute_objectives(1e-15), rtol=1e-5)


@pytest.mark.parametrize("loss", [*LOG_LINK_LOSSES, HuberLoss(1), HuberLoss(1e-3)], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_heavy_tails_in_features_and_targets(loss, seed):
    rng = np.random.default_rng(seed)
    x = scale(rng.standard_t(1.5, (3000, 6)))
    y, weight = np.exp(np.tanh(x[:, 0]) + rng.normal(0, 4, 3000)), np.ones(3000)
    y[0] = 1e12
    for penalty in RIDGE, LASSO:
        path = solve_smooth_path(x, y, weight, loss, penalty, np.array([0.1, 0]), tolerance=1e-15)
        assert_optimal(x, y, weight, loss, penalty, path)


@all_losses
@pytest.mark.parametrize("penalty", [RIDGE, LASSO], ids=str)
def test_sparse_features_equal_dense_ones(loss, penalty):
    dense, y, weight, offset = generate_problem(loss)
    ones = np.eye(30)[np.arange(300) % 30]
    x = SparseFeatures(dense, sparse.csr_array(ones), ones.mean(axis=0), np.arange(35) >= 5)
    arguments = y, weight, loss, penalty, np.array([3, 0.1]), None, 1e-15, offset
    actual, expected = (solve_smooth_path(f, *arguments).models for f in (x, np.asarray(x)))
    assert_allclose(actual.compute_outputs(x), expected.compute_outputs(x), atol=1e-6)


@all_losses
@pytest.mark.parametrize("slope", [0, 0.3])
def test_an_exact_fit_converges(loss, slope):
    x, _, weight, _ = generate_problem(loss)
    y = loss.link.invert(slope * x[:, :1] + 2)
    path = solve_smooth_path(x, y, weight, loss, RIDGE, np.array([1e-9, 0]))
    assert path.converged
    assert_allclose(get_parameters(path.models), [2, slope, 0, 0, 0, 0], atol=1e-9)


def test_groups_whose_counts_are_all_zero_get_a_small_positive_rate():
    x, weight = scale(np.arange(40.0)[:, None] % 2), np.ones(40)
    for y, expected in (np.zeros(40), [1 / 80] * 2), (3.0 * (x[:, 0] > 0), [0, 3]):
        path = solve_smooth_path(x, y, weight, PoissonLoss(), RIDGE, ZERO)
        predictions = LogLink().invert(path.models.compute_outputs(x[:2]))[0]
        assert (predictions > 0).all()
        assert_allclose(predictions, expected, atol=1e-8)


@all_losses
@pytest.mark.parametrize(
    ("unit", "rate", "momentum"), [(1, 0.3, False), (1e9, 0.3, True), (1e-6, 0.3, True)]
)
def test_descent_reaches_the_exact_optimum(loss, unit, rate, momentum):
    x, y, weight, offset = generate_problem(loss)
    if isinstance(loss, HuberLoss):
        loss, offset = HuberLoss(loss.delta * unit), offset * unit
    arguments = x, y * unit, weight, loss
    lam = LASSO.compute_max_lam(compute_null_correlations(*arguments, LASSO, offset)) / 10
    config = ProximalStepConfig(lam, LASSO, rate, momentum)
    descent = SmoothDescent(*arguments, config, momentum, offset)
    actual = get_parameters(descent.advance(5000))
    exact = solve_smooth_path(*arguments, LASSO, np.array([lam]), tolerance=1e-15, offset=offset)
    expected = get_parameters(exact.models)
    assert descent.ended == Status.CONVERGED
    assert_allclose(actual, expected, atol=1e-4 * np.abs(expected[1:]).max(), rtol=0)
    assert ((actual == 0) == (expected == 0)).all()


@all_losses
def test_autograd_reaches_the_exact_optimum(loss):
    x, y, weight, offset = generate_problem(loss)
    *tensors, offset_tensor = map(torch.tensor, (x, y, weight, offset))
    objective = Objective(*tensors, loss, 5.0, RIDGE, offset=offset_tensor)
    optimizer = partial(torch.optim.LBFGS, line_search_fn="strong_wolfe")
    linear = AutogradSolver(Linear(5), objective, optimizer, 300, 0, "").advance(5).modules[-1]
    exact = solve_smooth_path(x, y, weight, loss, RIDGE, np.array([5.0]), offset=offset)
    actual = np.append(linear.bias.detach(), linear.weight.detach())
    assert_allclose(actual, get_parameters(exact.models), atol=1e-3)
