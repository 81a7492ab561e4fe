"""effects.csv and importances.csv."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fitpath.experiment.importance import compute_explained_variances
from fitpath.report.charts import build_charts
from fitpath.report.segments import compute_segments
from fitpath.report.tables import write_tables

OLS = "model=ols", "training=exact", "data.test_size=0", "data.clip=0"
ADABOOST = "model=adaboost", "model.n_estimators=20", "model.max_depth=6", "validation.folds=3"
GBM = "model=gbm", "model.learning_rate=0.3", "model.n_estimators=30", "validation.folds=3"


@pytest.fixture
def read_effects(tmp_path):
    def read(result):
        write_tables(result, tmp_path / "tables")
        path = tmp_path / "tables" / "effects.csv"
        return pd.read_csv(path, dtype={"value": str}, keep_default_na=False)

    return read


def test_effects_of_numbers_levels_and_missing_values_are_in_their_own_units(
    run_frame, read_effects
):
    rng = np.random.default_rng(0)
    area, town = rng.lognormal(4, 0.5, 400), rng.choice(["007", "=x", "z"], 400)
    age = np.where(rng.random(400) < 0.2, np.nan, rng.integers(0, 5, 400))
    age_effects = np.nan_to_num(-2 * age, nan=30)
    y = 3 * area + 50 * (town == "007") + age_effects
    result = run_frame(pd.DataFrame({"area": area, "town": town, "age": age, "y": y}), *OLS)
    effects = read_effects(result)
    assert list(effects)[:3] == ["column", "value", "effect"]
    assert list(effects.column.unique()) == list(result.importances) == ["area", "town", "age"]
    by_column = dict(list(effects.groupby("column")))
    values = by_column["area"].value.astype(float)
    assert_allclose(values.iloc[[0, -1]], [area.min(), area.max()])
    assert_allclose(by_column["area"].effect, 3 * (values - area.mean()))
    assert list(by_column["town"].value) == ["007", "'=x", "z"]
    assert_allclose(by_column["town"].effect, np.array([50, 0, 0]) - 50 * np.mean(town == "007"))
    assert list(by_column["age"].value) == ["0", "1", "2", "3", "4", ""]
    assert_allclose(by_column["age"].effect, np.array([0, -2, -4, -6, -8, 30]) - age_effects.mean())
    assert by_column["age"].share.iloc[-1] == pytest.approx(np.isnan(age).mean())


def test_a_dates_trend_is_separated_from_its_calendar(run_frame, read_effects):
    hours = np.sort(np.random.default_rng(0).choice(5 * 365 * 24, 1500, replace=False))
    times = pd.Timestamp("2018-01-01") + pd.to_timedelta(hours, "h")
    y = hours / 2400 + 7 * (times.day_of_week == 5) + 5 * (times.month == 3) + 3 * (times.hour == 8)
    result = run_frame(pd.DataFrame({"sold": times, "y": y}), *OLS, "validation=none")
    parts = dict(list(read_effects(result).set_index("value").groupby("part").effect))
    for part, level, other, expected in [
        ("weekday", "Sat", "Sun", 7),
        ("month", "3", "2", 5),
        ("hour", "8", "23", 3),
    ]:
        assert parts[part][level] - parts[part][other] == pytest.approx(expected, abs=0.35)
    days = (pd.to_datetime(parts[""].index) - times[0]).days
    assert_allclose(parts[""][3:-3], (days[3:-3] - hours.mean() / 24) / 100, atol=0.3)
    titles = [panel.title for panel in build_charts(result).plots["effects"].panels]
    assert titles == ["sold", "sold: month", "sold: weekday", "sold: hour"]

    frame = pd.DataFrame({"sold": times, "y": y - 7 * (times.day_of_week == 5)})
    result = run_frame(frame, *OLS, "validation=none")
    assert "weekday" in set(read_effects(result).part)
    titles = [panel.title for panel in build_charts(result).plots["effects"].panels]
    assert titles == ["sold", "sold: month", "sold: hour"]


@pytest.mark.parametrize("class_count", [2, 3])
def test_class_effects_match_scikit_learns_partial_dependence(run_frame, read_effects, class_count):
    from sklearn.inspection import partial_dependence
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    x = pd.DataFrame({"a": rng.integers(0, 6, 150) * 1.0, "b": rng.normal(size=150)})
    y = np.array(list("pqr"))[pd.qcut(x.a + x.b + rng.normal(0, 2, 150), class_count, False)]
    overrides = "model=logistic", "model.lam=0", "validation=none", *OLS[1:]
    positive = ["data.positive=q"] * (class_count == 2)
    effects = read_effects(run_frame(x.assign(y=y), *overrides, *positive)).query("column == 'a'")
    reference = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-10).fit(x, y)
    assert list(effects["class"].unique()) == (["q"] if class_count == 2 else list("pqr"))
    expected = partial_dependence(reference, x, ["a"])["average"]
    assert_allclose(effects.prediction, expected.ravel(), atol=1e-5)
    slopes = reference.coef_[:, :1] - (reference.coef_[:, 0].mean() if class_count > 2 else 0)
    assert_allclose(effects.effect, (slopes * (np.arange(6) - x.a.mean())).ravel(), atol=1e-4)


def test_importances_of_uncorrelated_effects_are_their_weighted_variances():
    effects = np.array([[3.0, 3, -1, -1], [1, -1, 1, -1]])[..., None]
    variances = compute_explained_variances(effects, effects.sum(axis=0), np.array([1.0, 1, 3, 3]))
    assert_allclose(variances / variances.sum(), [3 / 4, 1 / 4])


@pytest.mark.parametrize("overrides", [OLS, ADABOOST, GBM], ids=lambda overrides: overrides[0])
def test_a_many_levelled_column_of_noise_is_not_important(run_frame, overrides):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=900), "flag": rng.integers(0, 2, 900)})
    frame["noise"] = [f"level {index}" for index in rng.integers(0, 90, 900)]
    frame["y"] = frame.a + frame.flag + rng.normal(0, 1.5, 900)
    result = run_frame(frame, *overrides)
    assert result.importances == pytest.approx({"a": 0.8, "flag": 0.2, "noise": 0}, abs=0.15)
    assert result.importances["noise"] < 0.02
    assert result.model.encoding.unused_columns == ()


def test_an_exposure_has_no_importance_and_does_not_distort_the_others(run_frame):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 2, (2000, 2)), columns=["a", "b"])
    frame["years"] = rng.uniform(20, 30, 2000) * np.exp(-0.4 * frame.a)  # cancels a's in the counts
    frame["y"] = rng.poisson(frame.years * np.exp(0.4 * frame.a + 0.2 * frame.b))
    result = run_frame(frame, *OLS, "model.objective=poisson", "data.exposure=years")
    assert result.importances == pytest.approx({"a": 0.8, "b": 0.2}, abs=0.04)
    assert [effect.column for effect in result.effects] == [0, 1]


def test_columns_whose_effects_cancel_are_not_important(run_frame):
    rng = np.random.default_rng(0)
    a, twin, difference = rng.normal(size=(3, 400))
    frame = pd.DataFrame({"a": a, "left": twin, "right": twin + 1e-3 * difference})
    result = run_frame(frame.assign(y=a + 0.2 * difference + rng.normal(0, 0.5, 400)), *OLS)
    assert abs(result.coefficients.standardised[2:]).min() > 100
    assert result.importances["a"] == pytest.approx(1 / 1.04, abs=0.04)


def test_near_copies_of_one_signal_share_its_importance(run_frame):
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 400))
    frame = pd.DataFrame({"a": a, "copy": a + 0.01 * noise, "b": b, "y": a + b})
    result = run_frame(frame, "model=ridge", "model.lam=5", *OLS[1:])
    assert result.importances == pytest.approx({"a": 0.25, "copy": 0.25, "b": 0.5}, abs=0.05)


@pytest.mark.parametrize("level_count", [40, 150])
def test_effects_and_segments_span_an_ordered_category(run_frame, level_count):
    rng = np.random.default_rng(0)
    grades = np.r_[rng.integers(12, size=600), np.arange(level_count).repeat(10)]
    frame = pd.DataFrame({"grade": [f"g{grade:03}" for grade in grades], "y": grades * 1.0})
    frame["x"] = rng.normal(size=len(frame))
    result = run_frame(frame, "model=ols", "training=exact", "data.ordinal={grade:sorted}")
    panel = build_charts(result).plots["effects"].panels[0]
    assert panel.x.tick_labels[:: len(panel.x.ticks) - 1] == ["g000", f"g{level_count - 1:03}"]
    assert np.ptp(panel.marks[-1].y) == pytest.approx(level_count - 1)
    segments = {group.column: group.labels for group in compute_segments(result)}
    assert len(segments["grade"]) == 5 and segments["grade"][0].startswith("g000 to g0")
