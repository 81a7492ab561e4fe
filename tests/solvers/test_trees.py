import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fitpath.solvers.trees import AdaBoostSolver, histograms, presorted

seeds = st.integers(0, 10_000)
class_counts = st.sampled_from([0, 2, 3, 7])


def fit_booster(x, y, weight=None, *, classes=0, depth=1, rounds=1):
    booster = AdaBoostSolver(
        np.asarray(x, float).reshape(len(y), -1),
        np.asarray(y, float),
        np.ones(len(y)) if weight is None else np.asarray(weight, float),
        classes=classes,
        algorithm="samme" if classes else "r2",
        learning_rate=1.0,
        max_depth=depth,
    )
    booster.advance(rounds)
    return booster


def predict_first_tree(booster, x):
    return booster.build_module().predict_each_learner(np.asarray(x, float).reshape(len(x), -1), 1)[
        0
    ]


def generate_mixed_table(rng, rows, classes):
    """Continuous, few-valued, mostly zero, indicator and constant columns, exact in float32."""
    x = rng.normal(size=(rows, 6)).astype(np.float32).astype(float)
    x[:, 1] = np.round(2 * x[:, 1])
    x[:, 2] *= rng.random(rows) < 0.3
    x[:, 3] = x[:, 3] > 0.8
    x[:, 4] = 0.5
    y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 3] + 2 * x[:, 2] + rng.normal(size=rows)
    if classes:
        y = np.argsort(np.argsort(y)) * classes // rows
    return x, y, rng.uniform(0.1, 2, rows)


@given(seeds, class_counts, st.integers(1, 6))
def test_tree_predictions_match_scikit_learn(seed, classes, depth):
    x, y, weight = generate_mixed_table(np.random.default_rng(seed), 400, classes)
    reference = (DecisionTreeClassifier if classes else DecisionTreeRegressor)(max_depth=depth)
    expected = reference.fit(x, y, weight).predict(x)
    booster = fit_booster(x, y, weight, classes=classes, depth=depth)
    assert_allclose(predict_first_tree(booster, x), expected, atol=1e-12)


@given(seeds, class_counts)
def test_thresholds_and_importances_match_scikit_learn(seed, classes):
    rng = np.random.default_rng(seed)
    x, y, weight = generate_mixed_table(rng, 1000, classes)
    reference = (DecisionTreeClassifier if classes else DecisionTreeRegressor)(max_depth=2)
    reference.fit(x, y, weight)
    booster = fit_booster(x, y, weight, classes=classes, depth=2)
    new = 2 * rng.normal(size=(2000, 6))
    assert_allclose(predict_first_tree(booster, new), reference.predict(new), atol=1e-12)
    assert_allclose(booster.compute_importances(), reference.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_zero_gain_split_is_taken_so_that_xor_is_fitted(classes):
    x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert_array_equal(predict_first_tree(fit_booster(x, y, classes=classes, depth=2), x), y)


@pytest.mark.parametrize("classes", [0, 5])
def test_an_unbounded_tree_fits_every_row_exactly(classes):
    x, y, weight = generate_mixed_table(np.random.default_rng(0), 300, classes)
    assert_array_equal(
        predict_first_tree(fit_booster(x, y, weight, classes=classes, depth=10**6), x), y
    )


@given(seeds)
def test_equal_targets_are_fitted_without_rounding(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 4, 50)
    y = np.array([0, 1e-20, 0.1, 7])[x]
    assert_array_equal(predict_first_tree(fit_booster(x, y, rng.random(50), depth=3), x), y)


@pytest.mark.parametrize("weight", [[1, 2], [2, 1]])
@pytest.mark.parametrize(
    "x",
    [
        [1.0, np.nextafter(1.0, 2)],
        [np.nextafter(1.0, 0), 1.0],
        [1_700_000_000.0, 1_700_000_001.0],
        [1e308, 1.7e308],
        [-1.7e308, 1.7e308],
        [0.0, 5e-324],
    ],
)
def test_any_two_distinct_values_can_be_split(x, weight):
    assert_array_equal(predict_first_tree(fit_booster(x, [0, 1], weight, classes=2), x), [0, 1])


@pytest.mark.parametrize(("scale", "shift"), [(1e-200, 0), (1e200, 0), (1, 1e9)])
def test_trees_are_equivariant_to_target_shift_and_scale(scale, shift):
    x, y, weight = generate_mixed_table(np.random.default_rng(1), 300, 0)
    expected = predict_first_tree(fit_booster(x, y, weight, depth=4), x)
    transformed = predict_first_tree(fit_booster(x, y * scale + shift, weight, depth=4), x)
    assert_allclose((transformed - shift) / scale, expected, atol=1e-6)


def test_constant_columns_give_one_leaf():
    booster = fit_booster(np.ones((4, 2)), [1, 1, 1, 5], depth=3)
    assert_array_equal(predict_first_tree(booster, [[0, 9]]), [2])
    assert_array_equal(booster.compute_importances(), [0, 0])


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_results_do_not_depend_on_thread_count(classes, monkeypatch):
    x, y, weight = generate_mixed_table(np.random.default_rng(2), 5000, classes)
    x = np.hstack([x, x])  # so that tasks tie with each other

    def outputs(_=None):
        booster = fit_booster(x, y, weight, classes=classes, depth=4, rounds=6)
        return np.append(booster.build_module().staged(x), booster.compute_importances())

    expected = outputs()
    monkeypatch.setattr(presorted, "MIN_CELLS_PER_TASK", 1000)
    for threads in "1", "3":
        monkeypatch.setitem(os.environ, "NUMBA_NUM_THREADS", threads)
        with ThreadPoolExecutor(3) as callers:
            for actual in callers.map(outputs, range(3)):
                assert_array_equal(actual, expected)


@pytest.mark.parametrize("classes", [0, 2])
def test_histograms_give_the_trees_of_sorted_rows(classes, monkeypatch):
    x, y, weight = generate_mixed_table(np.random.default_rng(3), 3000, classes)
    x = np.hstack([x, x.round(1), -x.round()])  # with ties between columns
    binned = fit_booster(x, y, weight**8, classes=classes, depth=7, rounds=8)
    monkeypatch.setattr(histograms, "MAX_BIN_COUNT", 0)
    scanned = fit_booster(x, y, weight**8, classes=classes, depth=7, rounds=8)
    for name, array in binned.build_module().state_dict().items():
        assert_allclose(array, scanned.build_module().state_dict()[name], rtol=1e-12, err_msg=name)
