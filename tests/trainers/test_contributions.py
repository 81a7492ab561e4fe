"""`predict --explain`: each row's effects sum to its prediction, and match independent answers."""

import math
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fitpath.inference.explanation import explain_rows
from fitpath.inference.forest import Forest
from fitpath.inference.parse import parse_frame
from fitpath.inference.tree_shapley import TreeAttribution
from fitpath.solvers.trees.gradient import _parse_trees

EXACT = "training=exact", "validation=none", "data.test_size=0", "data.clip=0"
GBM = "model=gbm", "model.learning_rate=0.3", "model.n_estimators=15", "validation.folds=2"
ADABOOST = "model=adaboost", "model.n_estimators=15", "model.max_depth=3", "validation=holdout"


def make_frame(target="number", row_count=240):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(1, 3, (row_count, 3)), columns=["a", "b", "years"])
    frame["town"] = rng.choice(list("pqrs"), row_count)
    frame["sold"] = pd.date_range("2020-01-01", periods=row_count, freq="3D")
    signal = frame.a * frame.b + 2 * (frame.town == "p") + np.linspace(0, 2, row_count)
    signal += rng.normal(0, 0.5, row_count)
    frame["y"] = {
        "number": signal,
        "count": rng.poisson(frame.years * np.exp(signal / 4)),
        "two classes": np.where(signal > 6.5, "bad", "good"),
        "three classes": pd.qcut(signal, 3, ["low", "mid", "high"]),
    }[target]
    frame.loc[::9, "b"] = np.nan
    return frame


def explain(model, frame):
    return pd.DataFrame(explain_rows(model, parse_frame(frame, model.columns)))


@pytest.mark.parametrize(
    ("target", "overrides"),
    [
        ("number", ("model=ridge", "model.degree=3", "model.lam=1", *EXACT)),
        ("number", ("model=ols", "model.degree=2", "data.log=[y,a]", *EXACT)),
        ("count", ("model=ols", "model.objective=poisson", "data.exposure=years", *EXACT)),
        ("two classes", ("model=logistic", "model.degree=2", "model.lam=1", *EXACT)),
        ("three classes", ("model=logistic", "model.lam=1", *EXACT)),
        ("number", ("model=spline", "validation=holdout")),
        ("number", ADABOOST),
        ("two classes", (*ADABOOST, "model.algorithm=samme")),
        ("three classes", (*ADABOOST, "model.algorithm=samme_r")),
        ("number", (*GBM[:3], "validation=time", "validation.column=sold")),
        ("count", (*GBM, "data.log=[y]")),
        ("count", (*GBM, "model.objective=poisson", "data.exposure=years")),
        ("three classes", GBM),
        ("two classes", ("model=auto", "validation.folds=2")),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_effects_sum_to_the_prediction_on_the_links_scale(run_frame, target, overrides):
    frame = make_frame(target)
    model = run_frame(frame, *overrides).model
    rows = frame[:30].copy()
    rows.loc[1, "a"], rows.loc[2, ["a", "b"]], rows.loc[3, "town"] = 40, 12, "unseen"
    rows.loc[4, "a"], rows.loc[5, "sold"] = np.nan, pd.Timestamp("2023-01-01")
    expected = model.predict(parse_frame(rows, model.columns))
    if target == "two classes":
        expected = np.log(expected[:, 0] / expected[:, 1])  # "bad" is the positive class
    elif target == "three classes":
        expected = np.log(expected).max(axis=1) - np.log(expected).mean(axis=1)
    elif target == "count" or "data.log=[y,a]" in overrides:
        expected = np.log(expected + (model.response.transform.log_shift or 0))
    effects = explain(model, rows)
    assert set(effects) == {"effect_base", *(f"effect_{column.name}" for column in model.columns)}
    assert_allclose(effects.sum(axis=1), expected, rtol=1e-9, atol=1e-9)
    assert_allclose(explain(model, rows[7:8]), effects[7:8], atol=1e-12)
    assert np.corrcoef(effects.effect_a[6:], rows.a[6:])[0, 1] > 0.5 or target == "three classes"
    if "data.exposure=years" in overrides:
        assert_allclose(effects.effect_years, np.log(rows.years))


def test_linear_effects_are_coefficients_times_deviations_from_the_mean(run_frame):
    frame = make_frame().dropna()[["a", "b", "town", "y"]].rename(columns={"b": "base"})
    inputs = pd.get_dummies(frame.drop(columns="y"), drop_first=True).astype(float)
    inputs -= inputs.mean()
    terms = inputs * np.linalg.lstsq(inputs, frame.y)[0]
    effects = explain(run_frame(frame, "model=ols", *EXACT).model, frame)
    assert list(effects) == ["effect_base", "effect_a", "effect_base_input", "effect_town"]
    expected = [terms.a, terms.base, terms.filter(like="town").sum(axis=1)]
    assert_allclose(effects.T, [np.full(len(frame), frame.y.mean()), *expected], atol=1e-10)


def test_polynomial_effects_are_the_shapley_values_of_independent_columns(run_frame):
    levels = [1.0, 2.0, 4.0, 9.0]
    frame = pd.MultiIndex.from_product([levels] * 3, names=list("abc")).to_frame(index=False)

    def compute_truth(x):
        return x[:, 0] * x[:, 1] * x[:, 2] + x[:, 0] ** 2 * x[:, 1] - 3 * x[:, 2]

    x = frame.to_numpy()
    model = run_frame(frame.assign(y=compute_truth(x)), "model=ols", "model.degree=3", *EXACT).model
    expected = np.zeros(3)
    for order in permutations(range(3)):
        mixed = x.copy()
        for column in order:
            expected[column] -= compute_truth(mixed).mean() / math.factorial(3)
            mixed[:, column] = x[27, column]
            expected[column] += compute_truth(mixed).mean() / math.factorial(3)
    assert_allclose(explain(model, frame).iloc[27], [compute_truth(x).mean(), *expected], atol=1e-9)


def test_tree_effects_match_lightgbm():
    import lightgbm

    rng = np.random.default_rng(0)
    x = np.c_[rng.normal(size=(700, 3)), rng.integers(40, size=700), np.zeros(700)]
    y = x[:, 0] * x[:, 1] * (x[:, 3] % 3) + np.sin(3 * x[:, 0]) + x[:, 2] + x[:, 3] % 2
    x[::5, 2] = np.nan
    parameters = {"num_leaves": 25, "min_data_in_leaf": 3, "min_data_per_group": 5}
    parameters |= {"verbosity": -1, "num_threads": 1}
    booster = lightgbm.train(parameters, lightgbm.Dataset(x, y, categorical_feature=[3]), 8)
    trees = _parse_trees(booster.model_to_string(), np.arange(8), np.zeros(1, int))
    assert trees.word_counts.max() == 2
    expected = booster.predict(x, pred_contrib=True)
    attribution = TreeAttribution(trees, np.arange(5), 5, 1)
    assert_allclose(attribution.compute_effects(x)[..., 0].T, expected[:, :-1], atol=1e-12)
    assert_allclose(attribution.base, expected[0, -1])
    forest = Forest(trees, np.zeros(1), np.zeros(5), np.zeros(5))
    assert forest.find_used_features(5).tolist() == [True] * 4 + [False]


def test_the_effects_of_stumps_are_each_columns_own_change_of_the_log_odds(run_frame):
    frame = make_frame("two classes")
    model = run_frame(frame, *ADABOOST, "model.max_depth=1", "model.algorithm=samme").model
    rows = frame.iloc[[1] * 20].assign(a=np.linspace(1, 3, 20))
    probabilities = model.predict(parse_frame(rows, model.columns))
    effects = explain(model, rows).diff()[1:]
    assert_allclose(
        effects.pop("effect_a"), np.diff(np.log(np.divide(*probabilities.T))), atol=1e-9
    )
    assert_allclose(effects, 0, atol=1e-12)


def test_sampled_references_follow_a_column_that_is_mostly_zero(run_frame):
    rng = np.random.default_rng(0)
    rain = np.where(rng.random(500) < 0.06, rng.exponential(2, 500) + 0.1, 0)
    frame = pd.DataFrame({"rain": rain, "a": rng.normal(size=500), "y": 100.0 * (rain == 0)})
    effects = explain(run_frame(frame, *ADABOOST, "data.task=regression").model, frame)
    assert effects.effect_base[0] == pytest.approx(frame.y.mean(), abs=10)


@pytest.mark.parametrize(
    "overrides",
    [
        ("model=lasso", "model.lam=60", *EXACT),
        (*ADABOOST, "model.max_depth=2", "model.n_estimators=1"),
        (*GBM, "model.n_estimators=1", "model.max_leaf_nodes=2"),
    ],
    ids=lambda overrides: overrides[0],
)
def test_a_column_is_unused_exactly_if_the_prediction_does_not_depend_on_it(run_frame, overrides):
    frame = make_frame()
    model = run_frame(frame, *overrides).model
    x = parse_frame(frame, model.columns)
    effects, unused = explain(model, frame).to_numpy()[:, 1:], []
    for index in range(x.shape[1]):
        reversed_x = x.copy()
        reversed_x[:, index] = x[::-1, index]
        if (model.predict(reversed_x) == model.predict(x)).all():
            unused.append(index)
    assert 0 < len(unused) < x.shape[1]
    assert (
        list(model.encoding.unused_columns)
        == np.flatnonzero(~effects.any(axis=0)).tolist()
        == unused
    )


def test_effects_are_in_the_targets_unit_however_extreme(run_frame):
    frame = make_frame()
    expected = explain(run_frame(frame, "model=ols", *EXACT).model, frame)
    result = run_frame(frame.assign(y=frame.y * 1e200), "model=ols", *EXACT)
    assert_allclose(explain(result.model, frame) / 1e200, expected, atol=1e-9)
    assert sum(result.importances.values()) == pytest.approx(1)
