import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax, softmax
from sklearn.datasets import load_digits, load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from fitpath.inference.penalties import ElasticNetPenalty
from fitpath.solvers.exponentials import compute_log_losses, exponentiate
from fitpath.solvers.losses import LogLoss
from fitpath.solvers.proximal import ProximalStepConfig
from fitpath.solvers.smooth.descent import SmoothDescent
from fitpath.solvers.smooth.exact import solve_smooth_path

seeds = st.integers(0, 2**32 - 1)
l1_ratios = st.sampled_from([0.0, 0.5, 1.0])
class_counts = st.sampled_from([2, 3, 4])
LAMS = np.geomspace(100, 0.05, 6)


def generate_labels(rng, x, classes):
    signal = x[:, :20] @ rng.normal(size=(min(20, x.shape[1]), classes))
    y = (signal + rng.gumbel(size=signal.shape)).argmax(axis=1)
    y[:classes] = range(classes)
    return y


def generate_problem(seed, rows, terms, classes):
    rng = np.random.default_rng(seed)
    x = scale(rng.normal(size=(rows, terms)) + rng.normal(size=(rows, 1)))
    return x, generate_labels(rng, x, classes)


def fit_path(x, y, lams, l1_ratio, classes=None, weight=None, **options):
    weight = np.ones(len(y)) if weight is None else weight
    lams = np.array(lams, dtype=float)
    return solve_smooth_path(
        x,
        y * 1.0,
        weight,
        LogLoss(classes or y.max() + 1),
        ElasticNetPenalty(l1_ratio),
        lams,
        **options,
    )


def predict_probabilities(path, x):
    return np.exp(log_softmax(path.models.compute_outputs(x), axis=2))


def compute_objectives(x, y, path, l1_ratio):
    w = path.models.weights
    penalties = (l1_ratio * np.abs(w) + (1 - l1_ratio) / 2 * w**2).sum(axis=(1, 2))
    losses = -log_softmax(path.models.compute_outputs(x), axis=2)[:, np.arange(len(y)), y].sum(
        axis=1
    )
    return losses + path.lams * penalties


def assert_optimal(x, y, lams, l1_ratio):
    """The Karush-Kuhn-Tucker conditions. A gap of 1e-13 leaves a gradient of about its root."""
    assert fit_path(x, y, lams, l1_ratio).gaps.max() <= 1e-8
    path = fit_path(x, y, lams, l1_ratio, tolerance=1e-13)
    for lam, w, p in zip(lams, path.models.weights, predict_probabilities(path, x), strict=True):
        residuals = (np.eye(p.shape[1])[y] - p).T[-len(w) :]
        correlations, l1 = residuals @ x - lam * (1 - l1_ratio) * w, lam * l1_ratio
        allowed = np.where(w, l1 * np.sign(w), correlations.clip(-l1, l1))
        assert_allclose(correlations, allowed, atol=1e-6 * len(y))
        assert_allclose(residuals.mean(axis=1), 0, atol=1e-6)


@given(seeds, st.integers(8, 80), st.integers(1, 40), class_counts, l1_ratios)
def test_random_problems_with_repeated_and_zero_columns(seed, rows, terms, classes, l1_ratio):
    x, y = generate_problem(seed, rows, terms, classes)
    assert_optimal(np.asfortranarray(np.c_[x, x[:, :2], np.zeros(rows)]), y, LAMS, l1_ratio)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.1, 1.0])
@pytest.mark.parametrize("classes", [2, 3])
def test_wide_data(classes, l1_ratio):
    assert_optimal(*generate_problem(0, 25, 700, classes), LAMS, l1_ratio)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_a_model_too_large_for_one_hessian(l1_ratio, monkeypatch):
    monkeypatch.setattr("fitpath.solvers.smooth.hessian.MAX_JOINT_L1", 0)
    x, y = load_digits(return_X_y=True)
    assert_optimal(scale(x[:400]), y[:400], LAMS[:4], l1_ratio)


@pytest.mark.parametrize(("classes", "l1_ratio"), [(2, 0.0), (2, 1.0), (4, 0.5)])
def test_rare_indicators_that_a_sample_of_rows_misses(classes, l1_ratio):
    rng = np.random.default_rng(3)
    x = scale(rng.random((6000, 20)) < np.geomspace(5e-4, 0.3, 20))
    assert_optimal(x, generate_labels(rng, x, classes), [1.0, 1e-3], l1_ratio)


@pytest.mark.parametrize(("lam", "l1_ratio"), [(0.0, 0.0), (0.3, 0.0), (2.0, 0.5), (2.0, 1.0)])
@pytest.mark.parametrize("classes", [2, 3])
def test_agrees_with_scikit_learn(classes, lam, l1_ratio):
    x, y = generate_problem(1, 150, 4, classes)
    solver = "saga" if l1_ratio else "newton-cg"
    reference = LogisticRegression(
        alpha=lam, l1_ratio=l1_ratio, solver=solver, tol=1e-10, max_iter=10**5
    ).fit(x, y)
    path = fit_path(x, y, [lam], l1_ratio, tolerance=1e-12)
    assert path.converged
    assert_allclose(path.models.weights[0], reference.coef_, atol=2e-5)
    assert_allclose(path.models.intercepts[0], reference.intercept_, atol=2e-5)
    assert_array_equal(path.models.weights[0] == 0, reference.coef_ == 0)


@given(seeds, class_counts, l1_ratios)
def test_the_gap_bounds_the_distance_from_the_minimum(seed, classes, l1_ratio):
    x, y = generate_problem(seed, 60, 5, classes)
    approximate = fit_path(x, y, LAMS, l1_ratio, tolerance=1e-2)
    achieved = compute_objectives(x, y, approximate, l1_ratio)
    best = compute_objectives(x, y, fit_path(x, y, LAMS, l1_ratio, tolerance=1e-12), l1_ratio)
    assert approximate.converged
    assert (1 - best / achieved <= approximate.gaps + 1e-12).all()


@given(seeds, class_counts, l1_ratios)
def test_weights_equal_repeated_rows(seed, classes, l1_ratio):
    x, y = generate_problem(seed, 40, 4, classes)
    counts = np.random.default_rng(seed).integers(0, 4, 40)
    counts[:classes] = 1
    weighted = fit_path(x, y, LAMS, l1_ratio, weight=counts * 1.0, tolerance=1e-12)
    repeated = fit_path(x.repeat(counts, axis=0), y.repeat(counts), LAMS, l1_ratio, tolerance=1e-12)
    assert_allclose(
        predict_probabilities(weighted, x), predict_probabilities(repeated, x), atol=1e-5
    )


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize(("terms", "classes"), [(5, 2), (5, 4), (600, 3)])
def test_a_path_can_be_continued(terms, classes, l1_ratio):
    x, y = generate_problem(2, 50, terms, classes)
    start = fit_path(x, y, LAMS[:3], l1_ratio).models
    rest = fit_path(x, y, LAMS[3:], l1_ratio, start=start)
    whole = compute_objectives(x, y, fit_path(x, y, LAMS, l1_ratio), l1_ratio)
    assert_allclose(compute_objectives(x, y, rest, l1_ratio), whole[3:], rtol=2e-8)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize(
    ("present", "classes"), [([0, 2], 3), ([1, 2, 3], 5), ([1], 3), ([0], 2), ([1], 2)]
)
def test_absent_classes_get_a_small_probability(present, classes, l1_ratio):
    x, y = generate_problem(3, 60, 3, len(present))
    y = np.array(present)[y]
    start = fit_path(x, y, LAMS[:2], l1_ratio, classes).models
    path = fit_path(x, y, LAMS[2:], l1_ratio, classes, start=start)
    absent = np.delete(predict_probabilities(path, x), present, axis=2)
    assert path.converged
    assert absent.min() > 0
    assert absent.mean(axis=1).max() < 1 / 60


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("rows", [100, 150])
def test_separable_classes_have_no_optimum_without_a_penalty(rows, l1_ratio):
    x, y = load_iris(return_X_y=True)  # the first class is separable, and the others overlap
    x, y = scale(x[:rows]), y[:rows]
    path = fit_path(x, y, [1.0, 0.0], l1_ratio)
    assert not path.converged
    assert path.gaps[0] <= 1e-8
    assert np.isfinite(path.models.weights).all()
    assert (predict_probabilities(path, x)[1].argmax(axis=1) == y).mean() > 0.98


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("terms", [0, 2, 20, 600])
def test_constant_features_give_the_class_priors(terms, l1_ratio):
    x, y = np.zeros((6, terms)), np.array([0, 1, 1, 2, 2, 2])
    path = fit_path(x, y, [1.0, 0.0], l1_ratio)
    assert path.converged
    assert not path.models.weights.any()
    assert_allclose(predict_probabilities(path, x)[:, 0], [[1 / 6, 2 / 6, 3 / 6]] * 2)


def test_exponentials_are_exact_to_rounding():
    gaps = -np.random.default_rng(0).uniform(0, 100, (7, 1001))
    gaps[0, :3], gaps[1, :2] = (0, -1e-300, -np.log(2) / 2), (-1e300, -np.inf)
    expected = np.exp(np.maximum(gaps, -100))
    totals = exponentiate(gaps)
    assert_allclose(gaps, expected, rtol=1e-15)
    assert_allclose(totals, expected.sum(axis=0), rtol=1e-15)
    assert gaps[0, 0] == 1


@pytest.mark.parametrize("scale", [1e-3, 1, 30])
def test_log_losses_are_exact_to_rounding(scale):
    logits = np.random.default_rng(0).normal(0, scale, (300, 1001))
    logits[7, 0], labels = np.nan, np.arange(1001) % 300
    with np.errstate(invalid="ignore"):
        gaps = logits - logits.max(axis=0)
    expected = np.log(np.exp(gaps).sum(axis=0)) - gaps[labels, np.arange(1001)]
    assert_allclose(compute_log_losses(logits, labels)[0], expected, rtol=1e-15, atol=1e-15)


@pytest.mark.parametrize("seed", range(12))
def test_an_adaptive_rate_reaches_the_optimum_in_fewer_steps(seed):
    rng = np.random.default_rng(seed)
    classes, l1_ratio = (2, 5)[seed % 2], (0, 0.5, 1)[seed % 3]
    x = rng.standard_t(2, (300, 6)) + rng.normal(size=(300, 1))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    y = (x @ rng.normal(0, 6, (6, classes)) + rng.gumbel(size=(300, classes))).argmax(axis=1) * 1.0
    arguments = x, y, np.ones(300), LogLoss(classes)
    config = ProximalStepConfig(
        0.5, ElasticNetPenalty(l1_ratio), 2 / np.linalg.eigvalsh(x.T @ x / 300)[-1], momentum=True
    )
    fixed, adaptive = (SmoothDescent(*arguments, config, a).advance(20_000) for a in (False, True))
    exact = solve_smooth_path(*arguments, config.penalty, np.array([0.5]), tolerance=1e-15).models
    actual, expected = (softmax(path.compute_outputs(x)[-1], axis=1) for path in (adaptive, exact))
    assert_allclose(actual, expected, atol=1e-3)
    assert len(adaptive) < len(fixed) / 2


@pytest.mark.parametrize(
    ("class_count", "term_count", "l1_ratio"),
    [(2, 10, 0.0), (4, 10, 1.0), (12, 5, 0.0), (12, 5, 1.0), (130, 3, 0.0)],
)
def test_estimated_gaps_hold_for_the_objective(class_count, term_count, l1_ratio):
    """Many rows at a loose tolerance, with each kind of Hessian: pairwise, Kronecker, stacked."""
    x, y = generate_problem(4, 2500, term_count, class_count)
    approximate, exact = (fit_path(x, y, LAMS, l1_ratio, tolerance=t) for t in (1e-5, 1e-8))
    assert approximate.converged and exact.converged
    actual, expected = (compute_objectives(x, y, path, l1_ratio) for path in (approximate, exact))
    assert_allclose(actual, expected, rtol=1e-5)
