import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_tweedie_deviance

import fitpath
from fitpath.inference.errors import InputError
from fitpath.inference.parse import parse_frame
from fitpath.inference.predictor import Predictor

QUICK = "model=gbm", "model.learning_rate=0.3", "model.n_estimators=40"


def make_frame(row_count=400):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-1, 1, (row_count, 2)), columns=["a", "b"])
    frame["town"] = rng.choice(list("pqrstu"), row_count)
    effects = dict(zip("pqrstu", [-1, 1, -1, 1, 0, 0], strict=True))
    frame["y"] = frame.a + frame.town.map(effects) + rng.normal(0, 0.2, row_count)
    return frame


def predict(model, frame):
    return model.predict(parse_frame(frame, model.columns))


def test_categories_and_gaps_are_learned_and_the_model_is_saved_without_pickle(run_frame, tmp_path):
    frame = make_frame()
    frame.loc[::4, ["b", "y"]] += [np.nan, 3]
    result = run_frame(frame, *QUICK, "validation.show_test=true")
    assert result.metrics["test_rmse"] < 0.35
    curve = result.curve
    assert curve.val[:, curve.chosen] == pytest.approx(result.fold_scores)
    assert curve.test[curve.chosen] == pytest.approx(result.metrics["test_rmse"])
    assert len(result.model.module.members) == 5

    result.model.save(tmp_path / "model")
    assert {path.suffix for path in (tmp_path / "model").rglob("*.*")} == {".json", ".npz"}
    loaded = Predictor.load(tmp_path / "model")
    assert "lightgbm" not in loaded.requirements
    assert (predict(loaded, frame) == predict(result.model, frame)).all()
    rows = pd.DataFrame({"a": [0, 0, 9], "b": 0, "town": ["q", "new", "t"]})
    details = loaded.predict_details(parse_frame(rows, loaded.columns))
    assert details["prediction"][:2] == pytest.approx([1, 0], abs=0.3)
    assert details["outside_range"].tolist() == [False, True, True]


@pytest.mark.parametrize(("scale", "offset"), [(1, 1.7e9), (1e-12, 0), (1e12, 0)])
def test_the_targets_unit_and_origin_do_not_matter(run_frame, scale, offset):
    frame = make_frame(200)
    expected = run_frame(frame, *QUICK).metrics["test_rmse"]
    result = run_frame(frame.assign(y=frame.y * scale + offset), *QUICK)
    assert result.metrics["test_rmse"] / scale == pytest.approx(expected, rel=0.05)


def test_results_do_not_depend_on_the_thread_count(run_frame, monkeypatch):
    frame, predictions = make_frame(9000), []
    for count in ("1", "3"):
        monkeypatch.setattr("fitpath.inference.threads.get_core_count", lambda c=count: int(c))
        predictions.append(run_frame(frame, "model=gbm", "model.n_estimators=5").test.values)
    assert (predictions[0] == predictions[1]).all()


@pytest.mark.parametrize(("objective", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_log_link_objectives_recover_a_rate(run_frame, objective, power):
    rng, frame = np.random.default_rng(1), make_frame(1500)
    frame["years"] = rng.uniform(1, 10, len(frame))
    means = frame.years * np.where(frame.a > 0, 6, 2)
    frame["y"] = rng.gamma(8, means / 8) if power == 2 else rng.poisson(means)
    overrides = f"model.objective={objective}", "data.exposure=years"
    result = run_frame(frame, *QUICK, *overrides, "model.random_thresholds=false")  # a sharp step
    rates = predict(result.model, frame.assign(years=1))
    assert [rates[frame.a <= 0].mean(), rates[frame.a > 0].mean()] == pytest.approx(
        [2, 6], rel=0.08
    )
    assert predict(result.model, frame.assign(years=100)) == pytest.approx(100 * rates)
    expected = mean_tweedie_deviance(frame.y[result.test.rows], result.test.values, power=power)
    assert result.metrics["test_deviance"] == pytest.approx(expected)
    assert result.curve.val[:, result.curve.chosen] == pytest.approx(result.fold_scores)


def test_huber_ignores_outliers(run_frame):
    frame = make_frame()
    corrupted = frame.assign(y=frame.y + 1e5 * (frame.index % 20 == 0))
    model = run_frame(corrupted, *QUICK, "model.objective=huber").model
    assert np.abs(predict(model, frame) - frame.y).mean() < 0.3


def test_row_and_class_weights_move_the_fit(run_frame):
    frame = make_frame(600)
    is_heavy = frame.index % 2 == 0
    weighted = frame.assign(y=10.0 * is_heavy + frame.y, w=np.where(is_heavy, 9, 1))
    model = run_frame(weighted, *QUICK, "data.weight=w").model
    assert (predict(model, frame) - frame.y).mean() == pytest.approx(9, abs=0.3)
    labeled = frame.assign(y=np.where(frame.index % 5, "no", "yes"))
    model = run_frame(labeled, *QUICK, "model.class_weight=balanced").model
    assert predict(model, frame)[:, 1].mean() == pytest.approx(0.5, abs=0.05)


def test_monotone_holds_for_numbers_and_ordered_levels(run_frame):
    frame = make_frame()
    frame["y"] += np.sin(6 * frame.a)
    overrides = "model.monotone={a:1,town:-1}", "data.ordinal={town:[u,t,s,r,q,p]}"
    model = run_frame(frame, *QUICK, *overrides).model
    grid = pd.MultiIndex.from_product(
        [np.linspace(-1, 1, 30), [-0.5, np.nan], list("utsrqp")], names=["a", "b", "town"]
    )
    predictions = predict(model, grid.to_frame()).reshape(30, 2, 6)
    for changes in (np.diff(predictions, axis=0), -np.diff(predictions, axis=2)):
        assert changes.min() > -1e-12 and changes.max() > 0.05
    with pytest.raises(InputError, match="no order"):
        run_frame(frame, *QUICK, overrides[0])


def test_time_folds_refit_through_the_latest_rows_and_continue_a_trend(run_frame):
    frame = make_frame(500)
    frame["day"] = pd.date_range("2020-01-01", periods=len(frame))
    frame["y"] += 0.05 * frame.index + 2 * (frame.day.dt.day_of_week == 5)
    result = run_frame(frame, "model=gbm", "validation=time", "validation.column=day")
    assert result.train.rows[-1] + 1 >= result.test.rows[0]
    assert result.metrics["test_rmse"] < 0.5  # without the trend it is 3
    assert any("linear trend in 'day'" in note for note in result.notes)


@pytest.mark.parametrize("validation", ["none", "holdout"])
def test_one_booster_is_kept_without_several_folds(run_frame, validation):
    result = run_frame(make_frame(), *QUICK, f"validation={validation}")
    assert result.model.module.trees.rounds[-1] + 1 == result.metrics["best_step"]
    assert result.metrics["test_rmse"] < 0.35


def test_a_table_too_small_to_split_gets_the_mean(run_frame):
    frame = make_frame(8)
    result = run_frame(
        frame, *QUICK, "data.test_size=0", "validation.folds=4", "model.min_samples_leaf=5"
    )
    assert result.train.values == pytest.approx(np.full(8, frame.y.mean()))


def test_levels_of_a_few_rows_are_learned():
    rng = np.random.default_rng(0)
    codes, means = np.arange(600) % 40, rng.normal(0, 3, 40)
    x, y = pd.DataFrame({"shop": pd.Categorical(codes)}), means[codes] + rng.normal(size=600)
    assert fitpath.GBMRegressor().fit(x[:280], y[:280]).score(x[280:], y[280:]) > 0.7
