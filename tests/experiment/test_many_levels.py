"""Sparse indicators must give what dense ones do."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from fitpath.features import design, linear_design
from fitpath.inference.elastic_net import ElasticNetKernel
from fitpath.solvers.smooth.elimination import LevelsBlock
from fitpath.solvers.sparse import (
    SparseFeatures,
    add_intercept,
    compute_gram,
    compute_squared_norms,
)
from fitpath.solvers.squared import lasso, lasso_levels


@given(st.integers(0, 2**32))
def test_a_sparse_matrix_acts_as_its_array(seed):
    rng = np.random.default_rng(seed)
    is_indicator, dense = rng.permutation(np.arange(7) < 4), rng.normal(size=(9, 3))
    ones, offsets = rng.normal(size=(9, 4)) * (rng.random((9, 4)) < 0.3), rng.normal(size=4)
    x, full = SparseFeatures(dense, sparse.csr_array(ones), offsets, is_indicator), np.empty((9, 7))
    full[:, ~is_indicator], full[:, is_indicator] = dense, ones - offsets
    weight, model, columns = rng.random(9), rng.normal(size=(2, 7)), rng.random(7) < 0.6
    for work in (
        lambda x: x[2:6],
        lambda x: x[weight > 0.3].compress(columns, axis=1),
        lambda x: model @ x.T,
        lambda x: model @ x.T @ x,
        lambda x: compute_gram(add_intercept(x, weight), weight),
        compute_squared_norms,
    ):
        assert_allclose(np.asarray(work(x)), work(full), atol=1e-12)


@given(st.integers(0, 2**32), st.sampled_from([1e-2, 1, 100]))
def test_eliminating_levels_gives_newtons_step(seed, lam):
    rng = np.random.default_rng(seed)
    zips, brands = rng.integers(20, size=80), rng.integers(4, size=80)
    ones = np.hstack([np.eye(4)[brands], np.eye(21)[zips], np.eye(4)[zips // 5]])
    is_indicator = np.arange(31) >= 2
    x = SparseFeatures(
        rng.normal(size=(80, 2)), sparse.csr_array(ones), ones.mean(axis=0), is_indicator
    )
    x, weight = add_intercept(x), rng.uniform(0.1, 1, 80)
    model, gradient = rng.normal(size=(2, 32))
    penalties = np.append(0, np.full(31, lam))
    step = np.linalg.solve(
        compute_gram(x, weight) + np.diag(penalties), gradient + penalties * model
    )
    expected = model - step
    LevelsBlock(x, weight, slice(None)).minimize(model, gradient, lam)
    assert_allclose(model, expected, atol=1e-5 * abs(step).max())


@pytest.mark.parametrize("seed", range(30))
def test_eliminating_levels_gives_the_lasso_path(seed):
    rng = np.random.default_rng(seed)
    zips, numbers = np.r_[:60, rng.integers(60, size=340)], rng.normal(size=(400, seed % 3))
    regions = zips // 15 if seed % 2 else rng.integers(4, size=400)  # nested, or independent
    level_count = 60 - seed // 4 % 2  # with or without a reference level
    x = np.hstack([numbers, np.eye(60)[zips, :level_count], np.eye(4)[regions, : seed % 5]])
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    y = x @ rng.normal(size=x.shape[1]) + rng.normal(size=400)
    signs = rng.integers(-1, 2, x.shape[1]) * (seed % 4 == 3)
    factors = rng.uniform(0.5, 2, x.shape[1]) ** (seed % 4 == 2)
    kernel = ElasticNetKernel.create(rng.choice([1, 1, 0.5]), factors, signs)
    gram, moments, lams = x.T @ x, y @ x, np.geomspace(2000, 0.01, rng.choice([2, 30]))

    is_level = np.isin(np.arange(len(gram)) - seed % 3, range(level_count))
    path = lasso_levels.solve_levels_path(gram, moments, lams, kernel, is_level)
    for lam, weights in zip(lams, path, strict=True):  # the optimality conditions
        subgradient = kernel.compute_subgradient(weights, gram @ weights - moments, lam)
        assert (signs * weights >= 0).all()
        assert abs(subgradient).max() < 1e-7


@pytest.mark.parametrize(
    ("model", "training", "classes", "keys"),
    [
        ("ols", "exact", 0, {}),
        ("ridge", "gd", 0, {"degree": 2}),
        ("lasso", "exact", 0, {"validation__metric": "mae"}),
        ("ridge", "exact", 0, {"interactions": [["a", "shop"]]}),
        ("ridge", "adam", 0, {"training__max_steps": 3}),
        ("logistic", "gd", 2, {"class_weight": "balanced", "l1_ratio": 0}),
        ("logistic", "exact", 3, {"l1_ratio": 1}),
        ("logistic", "exact", 2, {"l1_ratio": 0}),
        ("logistic", "exact", 8, {"l1_ratio": 0}),
        ("adaboost", "gd", 0, {"n_estimators": 30}),
        ("adaboost", "gd", 3, {"n_estimators": 30, "max_depth": 3}),
    ],
)
def test_every_model_fits_the_same(run_on_arrays, monkeypatch, model, training, classes, keys):
    rng = np.random.default_rng(0)
    # Some levels are rare, and some are unseen in a fold.
    zips, shops = rng.geometric(0.03, 500), rng.choice(3, 500, p=[0.7, 0.2, 0.1])
    x = pd.DataFrame({"a": rng.normal(size=500), "b": rng.choice([1, 2, 5, np.nan], 500)})
    y = x["a"] + rng.normal(size=1000)[zips] + shops + rng.normal(size=500) / 2
    x = x.assign(zip=pd.Categorical(zips), shop=pd.Categorical(shops))
    y = pd.qcut(y, classes, labels=False).astype(str) if classes else y
    table = {"weight": rng.uniform(0.5, 2, 500)}

    dense = run_on_arrays(x, y, model, training, "kfold", table=table, **keys)
    calls = []
    monkeypatch.setattr(design, "MIN_SPARSE_CELLS", 0)
    monkeypatch.setattr(lasso_levels, "MIN_LEVELS", 3)
    for module in (design, linear_design):
        monkeypatch.setattr(
            module, "SparseFeatures", lambda *parts: calls.append(1) or SparseFeatures(*parts)
        )
    result = run_on_arrays(x, y, model, training, "kfold", table=table, **keys)
    assert bool(calls) == (training != "adam" and "interactions" not in keys)
    assert_allclose(result.train.values, dense.train.values, atol=1e-6)
    assert_allclose(result.out_of_fold.values, dense.out_of_fold.values, atol=1e-3)
    assert result.importances == pytest.approx(dense.importances, abs=1e-6)


@pytest.mark.parametrize("model", ["ridge", "logistic", "adaboost"])
def test_a_table_of_nothing_but_levels(run_on_arrays, monkeypatch, model):
    codes = np.arange(400) % 40
    x, y = pd.DataFrame({"zip": pd.Categorical(codes)}), (codes == 7) * 1.0
    monkeypatch.setattr(design, "MIN_SPARSE_CELLS", 0)
    result = run_on_arrays(x, y, model, "exact", "kfold")
    assert (result.train.values.reshape(400, -1)[:, -1].round() == y).all()


def test_a_lasso_eliminates_the_largest_category(run_on_arrays, monkeypatch):
    rng = np.random.default_rng(0)
    zips, a = rng.integers(40, size=400), rng.normal(size=400)
    x = pd.DataFrame({"region": pd.Categorical(zips // 10), "zip": pd.Categorical(zips), "a": a})
    y = rng.normal(size=40)[zips] + a + rng.normal(size=400)
    expected = run_on_arrays(x, y, "lasso", lam=5)

    masks, solve = [], lasso.solve_levels_path
    monkeypatch.setattr(lasso_levels, "MIN_LEVELS", 3)
    monkeypatch.setattr(lasso, "solve_levels_path", lambda *a: masks.append(a[-1]) or solve(*a))
    monkeypatch.delattr(lasso, "refine_solution")  # which would repair a wrong solution
    result = run_on_arrays(x, y, "lasso", lam=5)
    assert list(masks[0]) == [name.startswith("zip=") for name in result.coefficients.terms[1:]]
    assert_allclose(result.train.values, expected.train.values, atol=1e-8)
