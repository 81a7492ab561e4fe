"""What chooses, what must not, and the scores that come of it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from fitpath import InputError
from fitpath.inference.predictor import Predictor
from fitpath.report.row_tables import build_heaviest_rows
from fitpath.solvers.path import Status

RMSE = "neg_root_mean_squared_error"


class PlainFolds:
    def split(self, x, y=None, groups=None):
        for val in np.array_split(np.random.default_rng(0).permutation(len(x)), 5):
            yield np.setdiff1d(np.arange(len(x)), val), val

    def get_n_splits(self, *_, **__):
        return 5


def reference(lam=1.0):
    terms = PolynomialFeatures(2, include_bias=False)
    return make_pipeline(StandardScaler(), terms, StandardScaler(), Ridge(lam))


@pytest.mark.parametrize(
    ("metric", "scoring", "sign"),
    [("rmse", RMSE, -1), ("mae", "neg_mean_absolute_error", -1), ("r2", "r2", 1)],
)
def test_folds_learn_their_own_scaling(run_on_arrays, noisy_data, metric, scoring, sign):
    keys = {"degree": 2, "lam": [100, 3], "validation__metric": metric, "data__clip": False}
    result = run_on_arrays(*noisy_data, "ridge", "exact", "kfold", **keys)
    expected = sign * cross_val_score(reference(3), *noisy_data, cv=PlainFolds(), scoring=scoring)
    np.testing.assert_allclose(result.path.val[:, 1], expected)
    np.testing.assert_allclose(result.fold_scores, expected)
    assert result.metrics[f"val_{metric}_se"] == pytest.approx(expected.std(ddof=1) / 5**0.5)
    np.testing.assert_allclose(
        result.out_of_fold.values, cross_val_predict(reference(3), *noisy_data, cv=PlainFolds())
    )


def test_nested_folds_repeat_the_choice(run_on_arrays, noisy_data):
    lams = [0.1, 1, 3, 10]
    keys = {"degree": 2, "lam": lams, "validation__nested": True, "data__clip": False}
    result = run_on_arrays(*noisy_data, "ridge", "exact", "kfold", **keys)
    search = GridSearchCV(reference(), {"ridge__alpha": lams}, cv=PlainFolds(), scoring=RMSE)
    expected = -cross_val_score(search, *noisy_data, cv=PlainFolds(), scoring=RMSE).mean()
    assert result.metrics["nested_rmse"] == pytest.approx(expected)


@pytest.mark.parametrize("model", ["lasso", "adaboost"])
def test_a_test_row_changes_nothing(run_on_arrays, noisy_data, model):
    x, y = noisy_data
    keys = {"table": {"test": np.arange(120) >= 100}, "degree": 3, "data__clip": "auto"}
    before = run_on_arrays(x, y, model, "gd", "kfold", **keys)
    x[110], y[110] = 1e9, 1e9
    after = run_on_arrays(x, y, model, "gd", "kfold", **keys)
    assert (before.train.values == after.train.values).all()
    assert before.metrics["val_rmse"] == after.metrics["val_rmse"]
    assert after.metrics["test_rmse"] > 1e7


def test_a_column_that_varies_only_in_the_test_rows_changes_no_tree(run_on_arrays, noisy_data):
    x, y = noisy_data
    test = np.arange(120) >= 100
    without, within = (
        run_on_arrays(inputs, y, "adaboost", n_estimators=20, table={"test": test})
        for inputs in (x, np.column_stack([test, x]))
    )
    assert (without.train.values == within.train.values).all()


def test_negative_predictions_of_a_positive_target_are_pointed_out(run_on_arrays):
    x = np.arange(30.0)
    assert "model.objective=poisson" in run_on_arrays(x, x**4).notes[0]
    assert run_on_arrays(x, x**4 - 1).notes == []


def test_a_validation_row_does_not_change_the_model_of_its_fold(run_on_arrays, noisy_data):
    x, y = noisy_data
    keys = {"degree": 3, "lam": 1, "training__max_steps": 30, "training__early_stopping": False}
    before = run_on_arrays(x, y, "lasso", "gd", "kfold", **keys)
    outlier, *others = next(PlainFolds().split(x))[1]
    x[outlier], y[outlier] = 1e9, 1e9
    after = run_on_arrays(x, y, "lasso", "gd", "kfold", **keys)
    assert (before.out_of_fold.values[others] == after.out_of_fold.values[others]).all()


@pytest.mark.parametrize("model", ["ols", "adaboost"])
def test_holdout_keeps_the_best_steps_model_and_it_reloads(
    run_on_arrays, noisy_data, tmp_path, model
):
    x, y = noisy_data
    result = run_on_arrays(x[:40], y[:40], model, "gd", "holdout", degree=4, n_estimators=60)
    curve = result.curve.val[0]
    assert result.metrics["best_step"] == curve.argmin() + 1 < len(curve)
    assert result.status == Status.STOPPED_EARLY
    result.model.save(tmp_path)
    rows = result.out_of_fold.rows
    errors = Predictor.load(tmp_path).predict(x[rows]) - y[rows]
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(curve.min()) == result.metrics["val_rmse"]


@pytest.mark.parametrize("validation", ["kfold", "holdout"])
def test_one_standard_error_picks_a_sparser_lasso(run_on_arrays, noisy_data, validation):
    least, simple = (
        run_on_arrays(*noisy_data, "lasso", "gd", validation, degree=3, validation__rule=r)
        for r in ("min", "1se")
    )
    assert simple.metrics["lam"] > least.metrics["lam"]
    assert simple.metrics["n_nonzero"] <= least.metrics["n_nonzero"]
    kept = dict(zip(simple.coefficients.terms, simple.coefficients.kept_share, strict=True))
    assert kept["x0*x1"] == 1
    assert min(kept.values()) == 0


def test_one_row_folds_leave_r2_out(run_on_arrays):
    x = np.arange(5.0)
    result = run_on_arrays(x, x**2, "ridge", "gd", "kfold")
    assert "val_r2" not in result.metrics
    assert result.metrics["val_rmse"] == pytest.approx(result.metrics["val_mae"])
    with pytest.raises(InputError, match="r2 is undefined in every fold"):
        run_on_arrays(x, x**2, "ridge", "gd", "kfold", validation__metric="r2")
    with pytest.raises(InputError, match="need 6 rows, but training has 5"):
        run_on_arrays(x, x**2, "ridge", "gd", "kfold", validation__folds=6)


@pytest.mark.parametrize(
    ("model", "training"),
    [("logistic", "exact"), ("logistic", "gd"), ("adaboost", "gd"), ("baseline", "gd")],
)
def test_a_class_of_one_row_is_named_and_scores_stay_finite(run_on_arrays, model, training):
    y = ["a"] * 5 + ["b"] * 5 + ["c"]
    result = run_on_arrays(np.arange(11.0), y, model, training, "kfold", training__max_steps=500)
    assert result.out_of_fold.values.shape == (11, 3)
    assert np.isfinite(result.fold_scores).all()
    assert any("'c' (1)" in note for note in result.notes)


def test_baselines_predict_the_mean_and_the_commonest_class(run_on_arrays):
    x = np.arange(4.0)
    assert run_on_arrays(x, [1, 2, 3, 10], "baseline").train.values.tolist() == [4] * 4
    shares = run_on_arrays(x, list("abbb"), "baseline").train.values
    np.testing.assert_allclose(shares, [[0.25, 0.75]] * 4)


def test_an_exact_trend_still_extrapolates(run_on_arrays):
    x = np.linspace(0, 10, 2000)
    result = run_on_arrays(x, 3 * x + 1, "ridge", "gd", "kfold", data__clip="auto")
    details = result.model.predict_details(np.array([[5.0], [100.0]]))
    np.testing.assert_allclose(details["prediction"], [16, 301], rtol=1e-6)
    assert details["outside_range"].tolist() == [False, True]


def test_intervals_cover_small_and_large_predictions(run_on_arrays):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 10, 12_000)
    result = run_on_arrays(
        x, 5 * x + x * rng.normal(size=len(x)), "ols", "exact", "kfold", data__test_size=0.5
    )
    for band in ("", "_low", "_middle", "_high"):
        assert result.metrics[f"test_coverage{band}"] == pytest.approx(0.9, abs=0.025)


def test_logs_fit_a_power_law_and_score_in_the_original_units(run_on_arrays):
    x = pd.DataFrame({"size": np.arange(1.0, 41)})
    result = run_on_arrays(x, 7 * x["size"].to_numpy() ** 2, data__log=["size", "y"])
    assert result.coefficients.terms == ["intercept", "log(size)"]
    np.testing.assert_allclose(result.coefficients.values[:, 0], [np.log(7), 2])
    np.testing.assert_allclose(result.model.predict(np.array([[100.0], [-3]])), [70_000, 1.75])
    with pytest.raises(InputError, match="'y' has negative values"):
        run_on_arrays(x, x["size"].to_numpy() - 5, data__log=["y"])


def test_a_chosen_pair_gives_each_level_its_own_curve(run_on_arrays):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(
        {
            "hour": rng.uniform(0, 24, 90),
            "day": rng.choice(["off", "on"], 90),
            "z": rng.normal(size=90),
        }
    )
    y = (x["hour"] ** 2 * (x["day"] == "on")).to_numpy()
    result = run_on_arrays(x, y, degree=2, interactions=[["hour", "day"]])
    assert result.metrics["train_rmse"] < 1e-10
    assert not any("*z" in term for term in result.coefficients.terms)
    assert result.importances["z"] < 1e-10
    with pytest.raises(InputError, match="Did you mean 'hour'"):
        run_on_arrays(x, y, interactions=[["huor", "day"]])


def test_a_learning_curve_ends_at_the_validation_score(run_on_arrays, noisy_data):
    result = run_on_arrays(
        *noisy_data, "ridge", "exact", "kfold", degree=2, validation__learning_curve=True
    )
    curve = result.learning_curve
    assert curve.sizes[-1] == 96
    np.testing.assert_allclose(curve.val[:, -1], result.fold_scores)
    assert curve.val[:, 0].mean() > 2 * curve.val[:, -1].mean()


@pytest.mark.parametrize("model", ["adaboost", "logistic"])
def test_class_weights_count_in_the_loss_that_chooses_and_not_in_the_scores(run_on_arrays, model):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 5))
    y = x[:, 0] + rng.logistic(size=600) > 2
    result = run_on_arrays(x, y, model, "exact", "holdout", class_weight={True: 6})
    held_out, curve = result.out_of_fold, result.path or result.curve
    weighted = log_loss(y[held_out.rows], held_out.values, sample_weight=1 + 5 * y[held_out.rows])
    assert curve.val[0, curve.chosen] == pytest.approx(weighted)
    assert result.metrics["val_log_loss"] == pytest.approx(
        log_loss(y[held_out.rows], held_out.values)
    )


def test_a_learning_curve_in_time_takes_the_latest_rows_in_any_file_order(
    run_on_arrays, noisy_data
):
    x, y = noisy_data
    keys = {"validation": "time", "validation__column": "t", "validation__learning_curve": True}
    in_order, shuffled = (
        run_on_arrays(x[rows], y[rows], table={"key": rows * 1.0}, **keys).learning_curve
        for rows in (np.arange(120), np.random.default_rng(0).permutation(120))
    )
    assert in_order.sizes[-1] == 96
    np.testing.assert_allclose(shuffled.val, in_order.val)


def test_the_heaviest_rows_are_the_mislabelled_ones_whatever_their_weights(run_on_arrays):
    x = np.arange(400.0)
    y, weight = x >= 200, np.where(x % 2, 1000.0, 1.0)
    y[[40, 100, 300]] ^= True
    result = run_on_arrays(x, y, "adaboost", n_estimators=3, table={"weight": weight})
    assert sorted(build_heaviest_rows(result, result.rounds)["row"][:3]) == [41, 101, 301]


def make_daily_series(days, season):
    day, rng = np.arange(days), np.random.default_rng(0)
    frame = pd.DataFrame({"day": pd.to_datetime(day, unit="D")})
    y = 0.02 * day + season * np.sin(frame.day.dt.month) + rng.normal(size=days)
    return frame, y, {"validation": "time", "table": {"test": day >= 0.8 * days}}


def test_months_do_not_take_over_the_trend_of_a_single_year(run_on_arrays):
    frame, y, keys = make_daily_series(400, season=0)
    keys["validation__refit"] = False  # with the test rows, the table spans 13 months
    result = run_on_arrays(frame, y, "ridge", validation__learning_curve=True, **keys)
    assert result.learning_curve.val[:, -1].mean() < 1.1
    assert not any("month" in term for term in result.coefficients.terms)
    assert result.metrics["test_rmse"] < 1.2


def test_folds_that_lack_a_season_do_not_widen_a_forecasts_intervals(run_on_arrays):
    frame, y, keys = make_daily_series(730, season=10)
    metrics = run_on_arrays(frame, y, "ridge", **keys).metrics
    assert metrics["test_interval_width"] < 5 and metrics["test_coverage"] > 0.85


def test_a_logged_term_is_the_same_term_in_every_fold(run_on_arrays):
    x = np.r_[0, np.random.default_rng(0).uniform(0, 5, 199)]
    result = run_on_arrays(x, np.log(x + 0.01), "lasso", validation="kfold", data__log=["x0"])
    assert result.coefficients.kept_share.tolist() == [1, 1]
