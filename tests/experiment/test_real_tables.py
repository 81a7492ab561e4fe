import numpy as np
import pytest


@pytest.mark.parametrize("seed", [0, 1])
def test_typos_in_diamonds_do_not_ruin_a_cubic(run_on_file, seed):
    line, cubic = (
        run_on_file("real/diamonds.csv", "price", "ridge", degree=d, data__seed=seed)
        for d in (1, 3)
    )
    assert cubic.metrics["test_rmse"] < line.metrics["test_rmse"]
    assert cubic.metrics["clip"] == 0.005


def test_logs_improve_diamonds_and_end_negative_prices(run_on_file):
    result = run_on_file("real/diamonds.csv", "price", "ridge", data__log=["price", "carat"])
    assert result.metrics["test_rmse"] < 850
    assert result.test.values.min() > 0


def test_hour_by_holiday_helps_and_a_shuffled_dated_table_says_so(run_on_file):
    plain, paired = (
        run_on_file(
            "real/seoul_bike.csv", "Rented Bike Count", "ridge", data__categorical=["Hour"], **keys
        )
        for keys in ({}, {"interactions": [["Hour", "Holiday"]]})
    )
    assert paired.metrics["val_rmse"] < plain.metrics["val_rmse"]
    assert any("validation=time" in note for note in plain.notes)


@pytest.mark.parametrize("seed", [4, 8, 12, 15])
def test_luck_does_not_cost_the_default_lasso_its_sparsity(run_on_file, seed):
    default, exact = (
        run_on_file("real/gasoline.csv", "octane", "lasso", training, data__seed=seed)
        for training in ("gd", "exact")
    )
    assert default.metrics["n_nonzero"] == exact.metrics["n_nonzero"] < 25
    assert default.metrics["test_rmse"] == pytest.approx(exact.metrics["test_rmse"], rel=1e-4)


def test_a_round_that_is_lowest_by_chance_is_not_kept(run_on_file):
    curve = run_on_file("real/gasoline.csv", "octane", "adaboost", max_depth=3).curve
    lowest = curve.val.mean(axis=0).argmin()
    gains = curve.val[:, -1] - curve.val[:, lowest]
    assert 0 < gains.mean() < 2 * gains.std(ddof=1) / 5**0.5
    assert curve.positions[curve.chosen] == 400


@pytest.mark.parametrize(("model", "keys"), [("adaboost", {"max_depth": 1}), ("logistic", {})])
def test_a_chosen_threshold_finds_caravans_buyers(run_on_file, model, keys):
    scores = []
    for seed in range(3):  # copied rows stay together, so one test split is noisy
        options = {"threshold": "10%", "data__seed": seed, **keys}
        result = run_on_file("real/caravan.csv", "Purchase", model, "exact", **options)
        called = result.model.predict_class_indices(result.test.values) == 1
        precision = result.table.y[result.test.rows][called].mean()
        scores.append([result.metrics["test_auc"], called.mean(), precision])
    auc, called_fraction, precision = np.mean(scores, axis=0)
    assert auc == pytest.approx(0.75, abs=0.04)
    assert called_fraction == pytest.approx(0.1, abs=0.025)
    assert precision > 2.5 * 0.06


@pytest.mark.long
def test_deep_trees_are_not_stopped_by_their_own_confidence(run_on_file):
    keys = {"max_depth": 12, "n_estimators": 100, "validation__folds": 3}
    result = run_on_file("real/letter.csv", "lettr", "adaboost", **keys)
    assert result.metrics["test_accuracy"] >= 0.96
    assert result.metrics["test_log_loss"] < 0.15
    chosen = result.curve.val[:, result.curve.chosen].mean()
    assert result.metrics["val_log_loss"] == pytest.approx(chosen, rel=0.02)
