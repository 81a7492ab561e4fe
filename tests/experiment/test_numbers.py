"""Answers that are known exactly, on inputs where rounding likes to win."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import PolynomialFeatures

import fitpath
from fitpath import InputError
from fitpath.reading import table as table_module
from fitpath.solvers.path import Status

DIGITS = {"Norris": 11, "Pontius": 11, "Filip": 11, "Longley": 11, "Wampler5": 6.5} | {
    f"Wampler{k}": 7.5 for k in range(1, 5)
}


def coefficients(result):
    return result.coefficients.values[:, 0]


@pytest.mark.parametrize("name", DIGITS)
def test_ols_gives_nists_certified_coefficients(run_on_file, public_data, name):
    certified = json.loads((public_data / "nist/certified.json").read_text())[name]
    keys = {"degree": certified["degree"], "data__test_size": 0}
    result = run_on_file(f"nist/{name}.csv", "y", "ols", "exact", **keys)
    np.testing.assert_allclose(coefficients(result), certified["coef"], rtol=10 ** -DIGITS[name])
    errors = result.coefficients.standard_errors[:, 0]
    np.testing.assert_allclose(errors, certified["coef_sd"], rtol=1e-6, atol=1e-8)


def test_prostate_gives_the_published_fit_and_standard_errors(run_on_file, public_data):
    published = json.loads((public_data / "esl/published.json").read_text())["prostate"][
        "published"
    ]
    split = {"data__test_column": "train", "data__test_value": "False"}
    result = run_on_file("esl/prostate.csv", "lpsa", "ols", "exact", **split)
    assert round(result.metrics["test_rmse"] ** 2, 3) == 0.521
    standard_deviations = pd.read_csv(public_data / "esl/prostate.csv").iloc[:, :8].std().to_numpy()
    slopes, errors = coefficients(result)[1:], result.coefficients.standard_errors[1:, 0]
    assert (slopes * standard_deviations).round(2).tolist() == published["table_3_2"]["coef"][1:]
    assert (errors * standard_deviations).round(2).tolist() == published["table_3_2"]["se"][1:]


def test_a_cubic_in_years_is_exact(run_on_arrays):
    x = np.arange(2000, 2021)
    result = run_on_arrays(x, (x - 2010.0) ** 3, degree=3)
    assert result.metrics["train_r2"] == pytest.approx(1, abs=1e-14)
    np.testing.assert_allclose(
        coefficients(result), [-(2010**3), 3 * 2010**2, -6030, 1], rtol=1e-11
    )
    assert result.coefficients.terms == ["intercept", "x0", "x0^2", "x0^3"]


@pytest.mark.parametrize("training", ["exact", "gd"])
@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        ([[1e7, 1], [1e7, -1], [-1e7, 1], [-1e7, -1]], [1, -1, 1, -1], [0, 1]),
        (1_700_000_000 + np.arange(10), np.arange(10), [1]),
        ([[0, 1], [0, 2], [0, 3]] * 100, [2, 4, 6] * 100, [0, 2]),
        ([[1, 1], [2, 2], [4, 4]], [2, 4, 8], [1, 1]),
        ([[0.1, 1], [0.1, 2], [0.1, 4]], [3, 5, 9], [0, 2]),
        ([1, 2, 3], [0.1, 0.1, 0.1], [0]),
    ],
    ids=["scales", "timestamps", "zeros", "equal", "constant", "constant target"],
)
def test_awkward_columns(run_on_arrays, x, y, expected, training, center):
    result = run_on_arrays(x, y, "ols", training, center=center)
    np.testing.assert_allclose(coefficients(result)[1:], expected, atol=1e-12)
    assert result.status == Status.CONVERGED


def test_equal_columns_have_their_rank_reported_and_no_standard_errors(run_on_arrays, noisy_data):
    x, y = noisy_data
    result = run_on_arrays(x[:, [0, 0, 1]], y)
    assert result.metrics["rank"] == 2
    assert "rank 2" in result.notes[0]
    assert np.isnan(result.coefficients.standard_errors[1:, 0]).tolist() == [True, True, False]


@pytest.mark.parametrize("model", ["ols", "ridge", "lasso"])
def test_a_column_constant_within_a_fold_gives_finite_scores(run_on_arrays, noisy_data, model):
    x, y = noisy_data
    x[:, 2] = np.where(np.arange(120) == 7, 5, 0.1)
    result = run_on_arrays(x, y, model, "gd", "kfold", degree=2)
    assert (result.fold_scores < 2).all()


@pytest.mark.parametrize("training", ["exact", "gd"])
@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_the_lasso_scales_with_its_target(run_on_arrays, noisy_data, training, factor):
    x, y = noisy_data
    plain = run_on_arrays(x, y, "lasso", training, degree=3, lam=20)
    scaled = run_on_arrays(x, y * factor, "lasso", training, degree=3, lam=20 * factor)
    np.testing.assert_allclose(coefficients(scaled) / factor, coefficients(plain), atol=1e-7)
    assert scaled.metrics["n_nonzero"] == plain.metrics["n_nonzero"] < 10


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_a_constant_target_gives_the_intercept_alone(run_on_arrays, noisy_data, l1_ratio):
    result = run_on_arrays(
        noisy_data[0], np.full(120, 0.1), "elasticnet", "gd", "kfold", l1_ratio=l1_ratio
    )
    assert coefficients(result).tolist() == [0.1, 0, 0, 0]
    assert np.isfinite(result.path.positions).all()
    assert "val_r2" not in result.metrics


@given(
    st.integers(0, 10**6),
    st.sampled_from(["Ridge", "Lasso", "ElasticNet", "Logistic"]),
    st.booleans(),
)
def test_whole_weights_equal_repeated_rows(seed, name, descend):
    rng = np.random.default_rng(seed)
    x, weights = rng.normal(size=(30, 2)), rng.integers(0, 4, 30)
    y = x[:, 0] ** 2 + rng.normal(size=30)
    y = y > np.median(y) if name == "Logistic" else y
    steps = {"solver": "gd", "max_steps": 20, "early_stopping": False} if descend else {}
    model = getattr(fitpath, name)(lam=0.7, degree=2, **steps)
    weighted = model.fit(x, y, weights).coef_
    repeated = model.fit(x.repeat(weights, axis=0), y.repeat(weights)).coef_
    np.testing.assert_allclose(weighted, repeated, atol=1e-7)


@pytest.mark.parametrize("nearly_equal", [False, True])
def test_many_blocks_give_the_in_memory_least_squares_answer(
    run_on_arrays, monkeypatch, nearly_equal
):
    monkeypatch.setattr(table_module, "BLOCK_CELLS", 30_000)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40_000, 7))
    x[:, 1] = x[:, 0] + 1e-3 * x[:, 1] if nearly_equal else x[:, 1]
    y = x[:, 0] * x[:, 2] + rng.normal(size=len(x))
    expected = np.linalg.lstsq(PolynomialFeatures(2).fit_transform(x), y)[0]
    np.testing.assert_allclose(coefficients(run_on_arrays(x, y, degree=2)), expected, rtol=1e-6)


def test_too_many_terms_are_refused_by_number(run_on_arrays):
    x = np.random.default_rng(0).normal(size=(20, 100))
    with pytest.raises(InputError, match="96,560,645 terms"):
        run_on_arrays(x, x[:, 0], degree=5)


@pytest.mark.parametrize("momentum", [True, False])
def test_divergence_names_a_rate_that_works(run_on_arrays, noisy_data, momentum):
    def run(lr):
        keys = {"training__lr": lr, "training__momentum": momentum}
        return run_on_arrays(*noisy_data, "ridge", "gd", "kfold", degree=2, lam=0.1, **keys)

    with pytest.raises(InputError, match="largest stable rate") as error:
        run(10)
    named = float(str(error.value).split("here is ")[1].split(". ")[0])
    assert run(named).metrics["val_rmse"] < 1.3
    with pytest.raises(InputError, match="diverges"):
        run(named * 1.02)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_weighted_standard_errors_do_not_depend_on_the_weights_scale(
    run_on_arrays, noisy_data, scale
):
    x, y = noisy_data
    weight, ones = 1.0 + np.arange(120) % 4, np.c_[np.ones(120), x]
    _, (squares,), *_ = np.linalg.lstsq(ones * weight[:, None] ** 0.5, y * weight**0.5)
    expected = np.sqrt(squares / 116 * np.linalg.inv(ones.T * weight @ ones).diagonal())
    result = run_on_arrays(x, y, table={"weight": scale * weight})
    np.testing.assert_allclose(result.coefficients.standard_errors[:, 0], expected)


def test_repeats_do_not_shrink_the_standard_error(run_on_arrays, noisy_data):
    result = run_on_arrays(*noisy_data, "ridge", "exact", "kfold", validation__repeats=8)
    assert result.metrics["val_rmse_se"] == pytest.approx(result.fold_scores.std(ddof=1) / 5**0.5)


def test_one_zero_does_not_flatten_the_logarithm_of_small_values(run_on_arrays):
    x = np.append(0, np.geomspace(1e-4, 1e-1, 199))
    result = run_on_arrays(x, np.log(x + 1e-4), data__log=["x0"])
    assert result.coefficients.terms[1] == "log(0.0001+x0)"
    assert result.metrics["train_r2"] == pytest.approx(1)


@pytest.mark.parametrize("training", ["exact", "gd"])
@pytest.mark.parametrize("rows", [1000, 15_000])
def test_rounding_over_many_rows_does_not_hide_a_lost_rank(run_on_arrays, rows, training):
    rng = np.random.default_rng(rows)
    city, member = np.sort(rng.integers(12, size=rows)), rng.random(rows) < 0.3
    frame = pd.DataFrame({"city": city, "region": city // 4}, dtype="category")
    frame = frame.assign(member=member, card=member)
    result = run_on_arrays(frame, city + 2 * member + rng.normal(size=rows), "ols", training)
    assert result.metrics["rank"] == 12
    assert result.coefficients.values[1:3, 0] == pytest.approx([1, 1], abs=0.1)
    assert np.isnan(result.coefficients.standard_errors[1:3]).all()


def test_ols_that_stops_short_still_gives_the_least_squares_fit(run_on_arrays, noisy_data):
    exact = run_on_arrays(*noisy_data, degree=2).coefficients
    short = run_on_arrays(*noisy_data, "ols", "gd", degree=2, training__max_steps=2).coefficients
    assert exact.least_squares is None and not np.allclose(short.values, exact.values)
    np.testing.assert_allclose(short.least_squares, exact.values)
    np.testing.assert_allclose(short.standard_errors, exact.standard_errors)


@pytest.mark.parametrize("positive", [0, 1])
def test_coefficients_are_the_log_odds_of_the_positive_class(run_on_arrays, noisy_data, positive):
    x, y = noisy_data
    result = run_on_arrays(x, y > -15, "logistic", lam=5, table={"positive": positive})
    logits = np.c_[np.ones(len(x)), x] @ result.coefficients.values[:, 0]
    np.testing.assert_allclose(1 / (1 + np.exp(-logits)), result.train.values[:, positive])


def test_many_rows_do_not_cost_raw_powers_their_rank(run_on_arrays):
    x = np.random.default_rng(0).uniform(2000, 2020, 10_000)
    result = run_on_arrays(x, (x - 2010) ** 5, degree=5, center=False)
    assert result.metrics["rank"] == 5 and result.metrics["train_r2"] > 0.9999


def test_a_level_of_many_light_rows_is_not_rare(run_on_arrays):
    level = np.arange(1000) % 4
    frame, weight = pd.DataFrame({"level": level}, dtype="category"), np.where(level < 2, 1, 1e-3)
    result = run_on_arrays(frame, level * 1.0, table={"weight": weight})
    np.testing.assert_allclose(result.train.values, level, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "keys"),
    [("ols", {}), ("ridge", {"objective": "huber"}), ("spline", {}), ("gbm", {})],
)
def test_the_unit_of_fractional_weights_does_not_matter(run_on_arrays, model, keys):
    rng = np.random.default_rng(0)
    levels, weight = np.minimum(rng.zipf(1.5, 600), 100), rng.uniform(0.2, 1, 600)
    x = pd.DataFrame({"a": rng.normal(size=600), "level": pd.Categorical(levels)})
    y = x["a"] + rng.normal(size=101)[levels] + rng.normal(size=600)
    expected, actual = (
        run_on_arrays(x, y, model, "exact", "holdout", table={"weight": weight * unit}, **keys)
        for unit in (1, 128)
    )
    np.testing.assert_allclose(actual.train.values, expected.train.values, atol=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("model", "keys", "unit"), [("gbm", {}, 2.0**-130), ("ridge", {"objective": "huber"}, 2.0**660)]
)
def test_the_unit_of_the_inputs_does_not_matter(run_on_arrays, noisy_data, model, keys, unit):
    x, y = noisy_data
    expected, actual = (
        run_on_arrays(x * factor, y, model, "exact", "holdout", **keys) for factor in (1, unit)
    )
    np.testing.assert_allclose(actual.train.values, expected.train.values, atol=1e-6)
