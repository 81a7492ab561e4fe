"""Typos are pulled in, and trends and honest skew are not."""

import numpy as np
import pandas as pd
import pytest

AUTO = {"validation": "kfold", "data__clip": "auto"}


@pytest.mark.parametrize(("clip", "dated"), [("auto", True), ("auto", False), (True, True)])
def test_typos_in_one_column_do_not_freeze_anothers_trend(run_on_arrays, clip, dated):
    day, spend = np.arange(1000), np.random.default_rng(0).uniform(0, 10, 1000)
    y = day + 10 * spend
    spend[[100, 300, 500]] *= 100
    frame = pd.DataFrame({"day": pd.to_datetime(day, unit="D") if dated else day, "spend": spend})
    result = run_on_arrays(frame, y, "lasso", "exact", "kfold", data__clip=clip)
    assert result.metrics["clip"] == 0.005
    later = result.model.predict(np.array([[2000.0, 5], [2000, 5000]]))
    np.testing.assert_allclose(later, [2050, 2100], atol=10)


@pytest.mark.parametrize("rows", [40, 200, 1000])
def test_one_typo_is_pulled_in_on_a_table_of_any_size(run_on_arrays, rows):
    x = np.random.default_rng(0).normal(100, 10, rows)
    y = x.copy()
    x[3] *= 10
    result = run_on_arrays(x, y, "ridge", **AUTO)
    assert result.model.predict(np.array([[85.0], [115]])) == pytest.approx([85, 115], abs=3)


def test_a_typo_does_not_cost_another_column_its_skew(run_on_arrays):
    rng = np.random.default_rng(0)
    x = np.c_[rng.normal(100, 10, 1000), rng.lognormal(0, 1.5, 1000)]
    y = x @ [1, 3] + rng.normal(size=1000)
    x[3, 0] *= 100
    result = run_on_arrays(x, y, "ridge", **AUTO)
    assert result.model.predict(np.array([[110.0, 500]])) == pytest.approx(1610, rel=0.01)
    assert any("values in 'x0', which" in note for note in result.notes)


@pytest.mark.parametrize("clip", ["auto", True])
def test_one_old_date_is_pulled_in_and_later_ones_are_not(run_on_arrays, clip):
    day = np.arange(19_000, 20_000)
    frame = pd.DataFrame({"day": pd.to_datetime(np.where(day == 19_500, 0, day), unit="D")})
    result = run_on_arrays(frame, day - 19_000.0, "ridge", **AUTO | {"data__clip": clip})
    assert result.model.predict(np.array([[21_000.0]])) == pytest.approx(2000, rel=0.02)


def test_a_fold_that_must_extrapolate_does_not_choose_for_the_rest(run_on_arrays):
    rng = np.random.default_rng(0)
    rate = np.r_[rng.choice([0.25, 0.26], 550), rng.uniform(1, 5, 450)]
    x = np.c_[rng.normal(size=1000), rate]
    y = x @ [3, -0.5] + rng.normal(size=1000)
    result = run_on_arrays(x, y, "ridge", **AUTO | {"validation": "time"}, degree=2)
    assert result.metrics["train_rmse"] < 1.05
