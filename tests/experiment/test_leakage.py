"""Neither the split nor a copy of the target inflates a score."""

import numpy as np
import pandas as pd
import pytest

from fitpath import InputError
from fitpath.report.summary import format_summary


@pytest.mark.parametrize("name", ["patient_id", "who"])
def test_rows_of_one_patient_stay_in_one_split(run_on_frame, name):
    rng, patients = np.random.default_rng(0), np.arange(1200) // 6
    frame = pd.DataFrame({name: [f"P{patient:03}" for patient in patients]})
    frame = frame.assign(pulse=rng.normal(size=1200), y=rng.choice(["ill", "well"], 200)[patients])
    result = run_on_frame(frame, "logistic", "exact")
    assert not set(patients[result.train.rows]) & set(patients[result.test.rows])
    assert result.metrics["test_accuracy"] < 0.7 and result.metrics["val_accuracy"] < 0.6
    assert [column.name for column in result.model.columns] == ["pulse"]


@pytest.mark.parametrize("validation", ["kfold", "holdout"])
def test_copied_rows_stay_in_one_split(run_on_frame, validation):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 3))).add_prefix("x")
    frame = pd.concat([frame.assign(y=rng.choice(["a", "b"], 200))] * 3, ignore_index=True)
    result = run_on_frame(frame, "adaboost", validation=validation, max_depth=8, n_estimators=20)
    assert not set(result.train.rows % 200) & set(result.test.rows % 200)
    assert result.metrics["test_accuracy"] < 0.7 and result.metrics["val_accuracy"] < 0.7


def test_chance_repeats_are_not_grouped(run_on_frame):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(5, size=(600, 3))).add_prefix("x")
    result = run_on_frame(frame.assign(y=frame.sum(axis=1) > 6), "logistic", "exact", lam=1)
    assert result.table.key is None


@pytest.mark.parametrize("leak", ["value", "gap", "none"])
def test_a_column_that_reveals_the_target_is_named_first(run_on_frame, leak):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"area": rng.normal(100, 10, 120), "other": rng.normal(size=120)})
    y = 2 * frame["area"] + rng.normal(0, 10, 120)
    if leak == "value":
        frame["other"] = 1.2 * y
    elif leak == "gap":
        y = y > 200
        frame["other"] = frame["other"].where(y)
    result = run_on_frame(frame.assign(y=y), "logistic" if leak == "gap" else "ridge", "exact")
    assert format_summary(result).startswith("Warning   'other' alone") == (leak != "none")
    assert len(result.warnings) == (leak != "none")


def test_a_shuffled_dated_table_gets_a_time_ordered_score(run_on_frame):
    rng, days = np.random.default_rng(0), pd.date_range("2020", periods=300)
    x = rng.normal(size=300)
    y = np.where(np.arange(300) < 240, x, -x) + rng.normal(0, 0.1, 300)  # the effect reverses
    result = run_on_frame(pd.DataFrame({"day": days, "x": x, "y": y}), "ols", "exact")
    assert result.metrics["time_rmse"] > 1.5 > 1 > result.metrics["val_rmse"]


def make_cross_tabulation():
    dose, sex, y = np.mgrid[:3, :4, :2].reshape(3, -1)
    counts = np.where(y, 30 + 100 * dose, 230 - 100 * dose) + sex
    return pd.DataFrame({"dose": dose, "site": sex.astype(str), "count": counts, "y": y == 1})


def test_frequencies_give_the_fit_and_scores_of_the_expanded_rows(run_on_frame):
    frame = make_cross_tabulation()
    expanded = frame.loc[frame.index.repeat(frame["count"])].drop(columns="count")
    actual = run_on_frame(frame, "logistic", "exact", data__frequency="count")
    expected = run_on_frame(expanded.reset_index(drop=True), "logistic", "exact")
    assert actual.metrics == pytest.approx(expected.metrics)
    assert actual.metrics["val_accuracy"] > 0.7


def test_huge_frequencies_cost_no_more_rows_than_the_limit(run_on_frame, monkeypatch):
    monkeypatch.setattr("fitpath.experiment.preparation.MAX_ADDED_ROWS", 2000)
    frame = make_cross_tabulation().eval("count = count * 1000000")
    table = run_on_frame(frame, "logistic", "exact", lam=1, data__frequency="count").table
    assert len(table) <= 2000 + len(frame)
    assert table.weight.sum() == pytest.approx(frame["count"].sum())


def test_weights_of_a_cross_tabulation_are_refused(run_on_frame):
    with pytest.raises(InputError, match=r"data\.frequency=count"):
        run_on_frame(make_cross_tabulation(), "logistic", data__weight="count")
