"""Thresholds from costs, and intervals that follow each row's uncertainty."""

import numpy as np
import pandas as pd
import pytest

from fitpath import InputError
from fitpath.inference.predictor import Predictor

COSTS = {"false_negative": 9, "false_positive": 1}


def test_costs_give_the_bayes_threshold_of_calibrated_probabilities(run_on_arrays, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    y = 2 * x + rng.logistic(size=len(x)) > 2
    result = run_on_arrays(
        x, y, "logistic", "exact", "kfold", lam=1, costs=COSTS, data__test_size=0.2
    )
    assert result.metrics["threshold"] == pytest.approx(1 / (1 + 9), abs=0.025)
    actual, is_called = y[result.test.rows], result.test.values[:, 1] >= result.model.threshold
    expected = np.mean(9 * (actual & ~is_called) + (~actual & is_called))
    assert result.metrics["test_cost"] == pytest.approx(expected)
    result.model.save(tmp_path)
    assert Predictor.load(tmp_path).costs == (9, 1)
    with pytest.raises(InputError, match=r"model\.costs needs validation"):
        run_on_arrays(x, y, "logistic", lam=1, costs=COSTS)


@pytest.mark.parametrize("kind", ["number", "category", "date"])
def test_intervals_follow_a_column_that_sets_the_noise(run_on_arrays, kind, tmp_path):
    rng, hours = np.random.default_rng(0), np.arange(12_000) % 24
    cells = {
        "number": hours,
        "category": pd.Categorical(hours),
        "date": pd.date_range("2020", periods=12_000, freq="h"),
    }
    frame = pd.DataFrame({"x": rng.normal(size=12_000), "when": cells[kind]})
    y = 3 * frame["x"] + np.where(hours == 8, 5, 1) * rng.normal(size=12_000)
    result = run_on_arrays(frame, y, "ols", "exact", "kfold", data__test_size=0.5)
    result.model.save(tmp_path)
    rows = result.test.rows
    details = Predictor.load(tmp_path).predict_details(result.table.take_rows(rows))
    is_covered = (details["lower"] <= y[rows]) & (y[rows] <= details["upper"])
    assert is_covered.groupby(hours[rows]).mean().min() >= 0.8
    assert is_covered.mean() == pytest.approx(0.9, abs=0.015)


def test_uniform_noise_gets_no_factors(run_on_arrays):
    x = np.random.default_rng(0).normal(size=(2000, 30))
    assert run_on_arrays(x[:, 1:], x[:, 0], "ols", "exact", "kfold").model.intervals.factors == ()


def test_a_gap_precedes_the_test_rows_and_the_refit_fills_it(run_on_arrays, noisy_data):
    keys = {"validation__gap": 10, "table": {"test": np.arange(120) >= 100}}
    result = run_on_arrays(*noisy_data, "ols", "exact", "time", **keys)
    assert result.train.rows.tolist() == list(range(90))
    assert any("refitted to all 120" in note for note in result.notes)
