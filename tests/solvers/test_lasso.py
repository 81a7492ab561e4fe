import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes
from sklearn.linear_model import ElasticNet
from sklearn.preprocessing import PolynomialFeatures, scale

from fitpath import InputError, lasso_path
from fitpath.inference.elastic_net import ElasticNetKernel
from fitpath.solvers.squared.lasso import solve_l1_path
from fitpath.solvers.squared.statistics import SufficientStatistics

seeds = st.integers(0, 2**32 - 1)
l1_ratios = st.sampled_from([1.0, 0.9, 0.5, 0.02])


def generate_problem(seed, rows, terms):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, terms)) + rng.normal(size=(rows, 1))
    return x, x[:, :3].sum(axis=1) + rng.normal(size=rows)


def generate_sine(rows, degree):
    """Standardised raw powers and the target: for training, then for testing."""
    rng = np.random.default_rng(7)
    inputs = [np.sort(rng.uniform(-2.5, 2.5, rows)), np.linspace(-2.5, 2.5, 400)]
    y, test_y = (np.sin(2.2 * x) + 0.35 * x + rng.normal(0, 0.22, len(x)) for x in inputs)
    x, test_x = (x[:, None] ** np.arange(1, degree + 1) for x in inputs)
    mean, standard_deviation = x.mean(axis=0), x.std(axis=0)
    return (
        (x - mean) / standard_deviation,
        y - y.mean(),
        (test_x - mean) / standard_deviation,
        test_y - y.mean(),
    )


def build_lam_grid(x, y, l1_ratio=1.0, depth=1e-4, size=30):
    return np.abs(y @ x).max() / l1_ratio * np.geomspace(1, depth, size)


def compute_objective(x, y, w, lam, l1_ratio=1.0):
    penalty = l1_ratio * np.abs(w).sum() + (1 - l1_ratio) / 2 * w @ w
    return np.sum((y - x @ w) ** 2) / 2 + lam * penalty


def assert_optimal(x, y, path, l1_ratio=1.0):
    """Primal minus dual, with the elastic net as a lasso on extra rows sqrt(l2) * I."""
    assert path.converged
    assert path.gaps.max() <= 1e-8
    for lam, w in zip(path.lams, path.coefficients, strict=True):
        l1, l2, residual = lam * l1_ratio, lam * (1 - l1_ratio), y - x @ w
        shrink = l1 / max(l1, np.abs(residual @ x - l2 * w).max())
        dual = shrink * residual @ y - shrink**2 * (residual @ residual + l2 * w @ w) / 2
        assert compute_objective(x, y, w, lam, l1_ratio) - dual <= 1e-8 * (y @ y) / 2


@pytest.mark.parametrize(
    ("lam", "test_rmse", "powers"),
    [(0.01, 0.5237, [1, 3, 4, 7, 8, 15]), (0.1, 0.5216, [1, 2, 3, 8, 9]), (1, 0.7826, [1, 2, 5])],
)
def test_the_sparsity_experiment(lam, test_rmse, powers):
    x, y, test_x, test_y = generate_sine(18, 15)
    (w,) = lasso_path(x, y, lam).coefficients
    assert list(np.flatnonzero(w) + 1) == powers
    assert np.sqrt(np.mean((test_y - test_x @ w) ** 2)) == pytest.approx(test_rmse, abs=5e-5)
    if lam == 0.1:
        assert_allclose(w[w != 0], [1.629, -0.196, -1.816, 0.153, 0.702], atol=5e-4)


def test_diabetes_terms_enter_in_the_published_order(public_data):
    published = json.loads((public_data / "esl/published.json").read_text())["diabetes"]
    table = scale(np.loadtxt(public_data / "esl/diabetes.csv", delimiter=",", skiprows=1))
    x, y = table[:, :-1], table[:, -1]
    kept = lasso_path(x, y, 1.01 * build_lam_grid(x, y, size=1000)).coefficients != 0
    changes = np.diff(kept.astype(int), axis=0)
    actions = [changes[point, term] * (term + 1) for point, term in np.argwhere(changes)]
    assert actions == published["published"]["lasso_actions"]


@given(seeds, st.integers(2, 40), st.integers(1, 150), l1_ratios)
def test_random_problems_with_repeated_and_zero_columns(seed, rows, terms, l1_ratio):
    x, y = generate_problem(seed, rows, terms)
    x = np.column_stack([x, x[:, :2], -x[:, 0], x[:, 0] + x[:, -1], np.zeros(rows)])
    lams = build_lam_grid(x, y, l1_ratio)
    path = lasso_path(x, y, lams, l1_ratio)
    assert_optimal(x, y, path, l1_ratio)
    assert not path.coefficients[0].any()
    assert not path.coefficients[:, -1].any()
    assert_optimal(x, y, lasso_path(x, y, lams[-1], l1_ratio), l1_ratio)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.005])
@pytest.mark.parametrize("shape", [(30, 2000), (400, 250)])
def test_many_terms(shape, l1_ratio):
    x, y = generate_problem(0, *shape)
    for lams in (build_lam_grid(x, y, l1_ratio), build_lam_grid(x, y, l1_ratio)[-1]):
        assert_optimal(x, y, lasso_path(x, y, lams, l1_ratio), l1_ratio)


def test_cubic_diabetes_terms_which_repeat():
    x, y = load_diabetes(return_X_y=True)
    x, y = scale(PolynomialFeatures(3, include_bias=False).fit_transform(scale(x))), y - y.mean()
    assert_optimal(x, y, lasso_path(x, y, build_lam_grid(x, y, size=100)))


@given(seeds, l1_ratios)
def test_agrees_with_scikit_learn(seed, l1_ratio):
    x, y = generate_problem(seed, 50, 8)
    reference = ElasticNet(
        5 / 50, l1_ratio=l1_ratio, fit_intercept=False, tol=1e-13, max_iter=10**5
    )
    (w,) = lasso_path(x, y, 5, l1_ratio).coefficients
    assert_allclose(w, reference.fit(x, y).coef_, atol=1e-8)
    assert_array_equal(w == 0, reference.coef_ == 0)


@given(seeds, l1_ratios, st.sampled_from(["gram", "triangle", "rows"]))
def test_weighted_statistics_equal_repeated_rows(seed, l1_ratio, form):
    x, y = generate_problem(seed, 30, 6)
    counts = np.random.default_rng(seed).integers(0, 4, 30)
    rows = np.column_stack([x, y]) * np.sqrt(counts)[:, None]
    matrix = {"gram": rows.T @ rows, "triangle": np.linalg.qr(rows, "r"), "rows": rows}[form]
    lams = build_lam_grid(x, y, l1_ratio)
    path = solve_l1_path(
        SufficientStatistics(matrix, form != "gram", counts.sum(), 2.5),
        lams,
        ElasticNetKernel.create(l1_ratio),
    )
    repeated = lasso_path(x.repeat(counts, axis=0), y.repeat(counts), lams, l1_ratio)
    assert_allclose(path.coefficients, repeated.coefficients, atol=1e-8)
    assert (path.models.intercepts == 2.5).all()


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_the_unit_of_y_only_scales_the_fit(factor):
    x, y, _, _ = generate_sine(18, 15)
    lams = build_lam_grid(x, y)
    scaled = lasso_path(x, factor * y, factor * lams)
    assert_optimal(x, factor * y, scaled)
    assert_allclose(scaled.coefficients / factor, lasso_path(x, y, lams).coefficients, rtol=1e-6)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
@pytest.mark.parametrize(("rows", "degree"), [(15, 15), (15, 17), (18, 15), (18, 17)])
def test_powers_too_collinear_for_the_gram_matrix(rows, degree, l1_ratio):
    x, y, _, _ = generate_sine(rows, degree)
    lams = build_lam_grid(x, y, depth=1e-16)
    path = lasso_path(x, y, lams, l1_ratio)
    assert path.converged
    # No other point of the path, nor least squares, may do better at any lam.
    candidates = [*path.coefficients, np.linalg.lstsq(x, y, rcond=1e-14)[0]]
    for lam, w in zip(lams, path.coefficients, strict=True):
        single = lasso_path(x, y, lam, l1_ratio)
        assert single.converged
        best = min(compute_objective(x, y, candidate, lam, l1_ratio) for candidate in candidates)
        for actual in (w, single.coefficients[0]):
            assert compute_objective(x, y, actual, lam, l1_ratio) <= best + 1e-8 * (y @ y) / 2


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
@pytest.mark.parametrize("shape", [(40, 5), (10, 500)])
def test_a_vanishing_lam_gives_the_least_squares_fit(shape, l1_ratio):
    x, y = generate_problem(1, *shape)
    rows = np.column_stack([x, y])
    statistics = (
        SufficientStatistics(rows.T @ rows, False, 40)
        if len(x) == 40
        else SufficientStatistics(rows, True, 10)
    )
    path = solve_l1_path(statistics, np.array([1e-300]), ElasticNetKernel.create(l1_ratio))
    assert path.converged
    assert_allclose(x @ path.coefficients[0], x @ np.linalg.lstsq(x, y)[0], atol=1e-6)


def test_a_gap_that_is_not_reached_is_reported(monkeypatch):
    monkeypatch.setattr(
        "fitpath.solvers.squared.lasso.refine_solution", lambda rows, start, *_: (start, np.inf)
    )
    x, y, _, _ = generate_sine(18, 17)
    path = lasso_path(x, y, 1e-14)
    assert not path.converged
    assert path.gaps[0] > 1e-8
    assert np.isfinite(path.coefficients).all()


@pytest.mark.parametrize(
    ("x", "y"),
    [(np.eye(3), np.zeros(3)), (np.zeros((3, 2)), np.ones(3)), (np.zeros((3, 0)), np.ones(3))],
)
def test_zero_targets_or_features_give_zero_weights(x, y):
    path = lasso_path(x, y, [1.0, 1e-9])
    assert_array_equal(path.coefficients, np.zeros((2, x.shape[1])))
    assert path.converged


def test_lams_in_any_order_with_zero_and_repeats():
    path = lasso_path([[1, 0], [0, 1], [0, 0]], [3, -1, 7], [0.5, 0, 5, 2, 0.5])
    assert_array_equal(path.lams, [0.5, 0, 5, 2, 0.5])
    assert_allclose(path.coefficients, [[2.5, -0.5], [3, -1], [0, 0], [1, 0], [2.5, -0.5]])


def test_without_l1_it_is_ridge():
    x, y = generate_problem(2, 20, 4)
    expected = [np.linalg.solve(x.T @ x + lam * np.eye(4), y @ x) for lam in (1, 10)]
    assert_allclose(lasso_path(x, y, [1, 10], l1_ratio=0).coefficients, expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": [1, 2]}, "rows, columns"),
        ({"X": [["a"], ["b"]]}, "X must be a dense array of numbers"),
        ({"X": [[1, np.nan], [2, 3]]}, "Column 1 of X holds NaN"),
        ({"X": [[1, 2, np.inf], [2, 3, 4]]}, "Column 2 of X holds NaN, infinity"),
        ({"y": [1, np.nan]}, "y holds NaN"),
        ({"y": [1, 2, 3]}, "each of X's 2 rows"),
        ({"lams": [1, -1]}, "not negative"),
        ({"lams": [np.nan]}, "finite"),
        ({"lams": [[1]]}, "flat list"),
        ({"l1_ratio": 2}, "l1_ratio must be from 0"),
    ],
)
def test_invalid_arguments_raise_input_error(change, message):
    with pytest.raises(InputError, match=message):
        lasso_path(**{"X": np.eye(2), "y": [1, 2], "lams": [1], **change})


def test_lasso_path_does_not_import_torch():
    script = "import sys; from fitpath import lasso_path; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
