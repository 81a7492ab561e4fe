"""Predictions are bounded by default, while a true trend continues."""

import numpy as np
import pandas as pd
import pytest

import fitpath
from fitpath.inference.predictor import Predictor

GUARDED = {"validation": "kfold", "data__clip": "auto"}


@pytest.mark.parametrize("degree", [1, 2])
def test_a_mistyped_diamond_gets_a_bounded_and_flagged_price(run_on_arrays, public_data, degree):
    frame = pd.read_csv(public_data / "real/diamonds.csv")
    sizes = frame[["x", "y", "z"]]
    is_mistyped = (sizes > 15).any(axis=1)
    sound = frame[~is_mistyped & (sizes > 2).all(axis=1)].sample(15_000, random_state=0)
    columns = ["carat", "depth", "table", "x", "y", "z"]
    keys = GUARDED | {"degree": degree, "data__log": ["price"]}
    model = run_on_arrays(sound[columns], sound["price"], "ridge", **keys).model
    details = model.predict_details(frame.loc[is_mistyped, columns].to_numpy())
    assert len(details["prediction"]) == 3 and details["outside_range"].all()
    assert (details["prediction"] <= 4 * sound["price"].max()).all()


@pytest.mark.parametrize("interface", ["command", "estimator"])
def test_an_irrelevant_skewed_column_does_not_ruin_a_cubic(run_on_arrays, interface):
    for seed in range(30):
        rng = np.random.default_rng(seed)
        x = np.c_[rng.normal(size=(3300, 2)), rng.lognormal(0, 2, 3300)]
        y = 2 * x[:, 0] + x[:, 1] ** 2 + rng.normal(size=3300)
        if interface == "estimator":
            model = fitpath.Ridge(degree=3).fit(x[:300], y[:300])
        else:
            model = run_on_arrays(x[:300], y[:300], "ridge", degree=3, **GUARDED).model
        assert np.sqrt(np.mean((model.predict(x[300:]) - y[300:]) ** 2)) < 1.5, seed


@pytest.mark.parametrize("degree", [2, 3])
def test_a_column_that_is_rarely_nonzero_does_not_ruin_a_polynomial(degree):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(3300, 4))
        x[:, 3] = np.where(np.arange(3300) % 60, 0, rng.lognormal(size=3300))
        y = x[:, 0] + x[:, 1] * x[:, 2] + rng.normal(size=3300)
        model = fitpath.Ridge(degree=degree).fit(x[:300], y[:300])
        assert np.sqrt(np.mean((model.predict(x[300:]) - y[300:]) ** 2)) < 1.2, seed


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize(
    ("degree", "power", "at", "expected"), [(1, 1, 50, 150), (3, 1, 50, 150), (2, 2, 11, 121)]
)
def test_a_true_trend_continues(noise, degree, power, at, expected):
    x = np.linspace(0, 10, 200)[:, None]
    y = (3 * x if power == 1 else x**2)[:, 0] + np.random.default_rng(0).normal(0, noise, 200)
    model = fitpath.OLS(degree=degree).fit(x, y)
    assert model.predict([[at]])[0] == pytest.approx(expected, rel=0.02 if noise else 1e-9)


def test_bounds_are_saved_and_can_be_turned_off(tmp_path):
    rng = np.random.default_rng(0)
    x, far = rng.normal(size=(100, 1)), np.array([[1e6]])
    y = x[:, 0] ** 2 + rng.normal(size=100)
    bounded, free = (fitpath.OLS(degree=2, clip=clip).fit(x, y) for clip in ("range", False))
    assert bounded.predict(far)[0] <= y.max() + np.ptp(y) / 2 and free.predict(far)[0] > 1e11
    bounded.predictor_.save(tmp_path)
    assert Predictor.load(tmp_path).predict(far) == bounded.predict(far)


def test_only_values_that_matter_are_flagged(run_on_arrays):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 2)), columns=["used", "unused"])
    frame["day"] = pd.date_range("2020", periods=400)
    y = 3 * frame["used"] + np.arange(400) / 50 + rng.normal(size=400)
    frame.loc[:2, "used"] = np.nan
    model = run_on_arrays(frame, y, "lasso", lam=200).model
    last_day = (frame["day"].max() - pd.Timestamp(0)).days
    rows = [[0, 99, last_day], [0, 0, last_day + 300], [99, 0, last_day], [np.nan, 0, last_day]]
    details = model.predict_details(np.array([*rows, [0, 0, last_day + 10_000]]))
    assert details["outside_range"].tolist() == [False, False, True, True, True]


def test_months_do_not_absorb_the_trend_of_a_shuffled_table(run_on_arrays):
    days = pd.DataFrame({"day": pd.date_range("2024", periods=366)})
    y = 100 + 0.5 * np.arange(366) + np.random.default_rng(0).normal(0, 8, 366)
    model = run_on_arrays(days[:244], y[:244], "ridge", **GUARDED).model
    later = (days["day"][244:] - pd.Timestamp(0)).dt.days.to_numpy(float)[:, None]
    assert np.sqrt(np.mean((model.predict(later) - y[244:]) ** 2)) < 9


@pytest.mark.parametrize("solver", ["exact", "gd"])
def test_an_outlier_in_an_irrelevant_column_does_not_select_the_null_model(solver):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(600, 3))
        y = 2 * x[:, 0] + x[:, 1] + 0.3 * rng.normal(size=600)
        x[0, 2] = 999_999
        assert fitpath.Ridge(solver=solver).fit(x[:120], y[:120]).score(x[120:], y[120:]) > 0.97


def test_a_rarely_present_column_has_the_terms_of_a_rarely_nonzero_one():
    x, y = np.split(np.random.default_rng(0).normal(size=(300, 5)), [4], axis=1)
    x[np.arange(300) % 50 > 0, 3] = np.nan
    expected = fitpath.OLS(degree=2).fit(np.nan_to_num(x), y[:, 0]).terms_
    assert set(fitpath.OLS(degree=2).fit(x, y[:, 0]).terms_) == {*expected, "x3 is missing"}


def test_the_common_trend_of_collinear_columns_continues_and_their_difference_does_not():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 10, 200)
    copy = x + 0.05 * rng.normal(size=200)
    y = 3 * x + 40 * (copy - x) + 0.3 * rng.normal(size=200)
    together, mistyped = fitpath.OLS().fit(np.c_[x, copy], y).predict([[50, 50], [20, 120]])
    assert together == pytest.approx(150, abs=6)
    assert mistyped == pytest.approx(3 * 20 + 1.5 * 100, abs=12)  # and not 40 * 100


def test_a_common_trend_revives_no_dropped_column_and_breaks_no_constraint():
    rng = np.random.default_rng(0)
    a = np.linspace(0, 10, 200)
    x = pd.DataFrame({"a": a, "b": a + 0.5 * rng.normal(size=200)})
    new = pd.DataFrame({"a": [50, 50], "b": [30, 500]})
    lasso = fitpath.Lasso(lam=30).fit(x, 3 * a + 0.3 * rng.normal(size=200))
    assert lasso.coef_[1] == 0 and list(lasso.predict(new)) == pytest.approx([148, 148], abs=2)
    y = 6 * a - 3 * x["b"] + 0.3 * rng.normal(size=200)
    nearer, further = fitpath.Ridge(monotone={"b": -1}).fit(x, y).predict(new)
    assert further <= nearer
