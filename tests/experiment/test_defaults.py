"""Default settings give the right answer on inputs that once misled them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import log_loss

import fitpath
from fitpath import InputError
from fitpath.config.sources import ConfigSources
from fitpath.jobs.plan import build_plan


def test_validation_chooses_adaboosts_depth(run_on_arrays):
    x, y = make_blobs(900, 4, centers=12, random_state=0)
    result = run_on_arrays(x, y.astype(str), "adaboost", "gd", "kfold", n_estimators=30)
    assert result.metrics["max_depth"] > 1 and result.metrics["val_accuracy"] > 0.95
    assert fitpath.AdaBoostClassifier().max_depth == 1


def test_xor_gets_trees_that_are_deep_enough(run_on_arrays):
    x = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (25, 1))
    metrics = run_on_arrays(x, x[:, 0] != x[:, 1], "adaboost", "gd", "kfold").metrics
    assert (metrics["max_depth"], metrics["val_accuracy"]) == (2, 1)


@pytest.mark.parametrize(
    ("name", "target", "keys"),
    [
        ("cps1988", "wage", {"degree": 2, "data__log": ["wage"]}),
        (
            "nmes1988",
            "visits",
            {"data__drop": ["nvisits", "ovisits", "novisits", "emergency", "hospital"]},
        ),
    ],
)
def test_ols_keeps_least_squares_unless_stopping_gains(run_on_file, name, target, keys):
    result = run_on_file(f"real/{name}.csv", target, "ols", **keys)
    assert result.status == "converged" and result.coefficients.least_squares is None
    lower, _ = result.model.predict_interval(
        result.test.values, result.table.take_rows(result.test.rows)
    )
    assert (lower[result.test.values >= 0] >= 0).all()


def test_heavy_rows_make_their_folds_count_for_more(run_on_arrays):
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=200), np.ones(200)
    y = x + rng.normal(size=200)
    y[:4], weight[:4] = y[:4] + np.array([8, -8, 8, -8]), 500
    result = run_on_arrays(
        x, y, "baseline", "gd", "kfold", table={"weight": weight}, validation__metric="mae"
    )
    pooled = np.average(np.abs(result.out_of_fold.values - y), weights=weight)
    assert result.metrics["val_mae"] == pytest.approx(pooled)
    assert result.fold_scores.mean() == pytest.approx(pooled)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize("model", ["ols", "lasso"])
def test_extreme_units_give_the_scaled_fit(run_on_arrays, noisy_data, scale, model):
    x, y = noisy_data
    expected, scaled_x, scaled_y = (
        run_on_arrays(x * [a, 1, 1], y * b, model, "exact", "kfold")
        for a, b in ((1, 1), (scale, 1), (1, scale))
    )
    assert scaled_x.metrics["val_rmse"] == pytest.approx(expected.metrics["val_rmse"])
    assert scaled_y.metrics["val_rmse"] / scale == pytest.approx(expected.metrics["val_rmse"])
    values = expected.coefficients.values
    np.testing.assert_allclose(scaled_y.coefficients.values / scale, values)
    np.testing.assert_allclose(scaled_x.coefficients.values[1] * scale, values[1])


def test_one_enormous_target_is_named(run_on_arrays, noisy_data):
    x, y = noisy_data
    y[6] = 1e308
    with pytest.raises(InputError, match=r"1e\+308 in row 7"):
        run_on_arrays(x, y)


def test_enormous_weights_act_as_weights_of_one(run_on_arrays, noisy_data):
    expected, actual = (
        run_on_arrays(
            *noisy_data, "ridge", "exact", "kfold", table={"weight": np.full(120, weight)}
        )
        for weight in (1.0, 1e300)
    )
    assert actual.metrics == expected.metrics


@pytest.mark.parametrize(
    ("labels", "overrides", "expected"),
    [("ab", [], "logistic"), ("01", [], "ridge"), ("ab", ["model=adaboost"], "adaboost")],
)
def test_a_text_target_is_classified_by_default(tmp_path, labels, overrides, expected):
    path = tmp_path / "table.csv"
    path.write_text("x,y\n" + "".join(f"{x},{labels[x % 2]}\n" for x in range(20)))
    arguments = ["data=table", f"data.path={path}", "data.target=y", *overrides]
    (job,) = build_plan(arguments, ConfigSources.find(), multirun=False).jobs
    assert job.params["model.name"] == expected


def test_a_flat_start_does_not_end_the_path(run_on_arrays):
    x = np.random.default_rng(0).normal(size=(4000, 5))
    keys = {"l1_ratio": 0, "validation__metric": "balanced_accuracy"}
    result = run_on_arrays(x, x[:, 0] > 2.6, "logistic", "exact", "kfold", **keys)
    assert result.metrics["val_balanced_accuracy"] >= 0.83


@pytest.mark.parametrize(
    ("validation", "refit", "row_count"),
    [("time", "auto", 120), ("time", False, 100), ("kfold", "auto", 100), ("kfold", True, 120)],
)
def test_the_saved_model_is_refitted_after_the_test(
    run_on_arrays, noisy_data, validation, refit, row_count
):
    x, y = noisy_data
    keys = {"validation__refit": refit, "table": {"test": np.arange(120) >= 100}}
    result = run_on_arrays(x, y, "ols", "exact", validation, **keys)
    terms = np.c_[np.ones(120), x]
    saved, scored = (np.linalg.lstsq(terms[:n], y[:n])[0] for n in (row_count, 100))
    np.testing.assert_allclose(result.model.predict(x), terms @ saved)
    np.testing.assert_allclose(result.coefficients.values[:, 0], saved)
    np.testing.assert_allclose(result.test.values, terms[100:] @ scored)
    assert any("refitted to all 120" in note for note in result.notes) == (row_count == 120)


def test_the_baselines_params_have_every_key_that_changes_its_scores():
    arguments = [
        "data=moons",
        "model=baseline",
        "model.class_weight=balanced",
        "model.threshold=0.3",
    ]
    (job,) = build_plan(arguments, ConfigSources.find(), multirun=False).jobs
    assert (job.params["model.class_weight"], job.params["model.threshold"]) == ("balanced", 0.3)


def test_adaboosts_curves_are_of_the_kept_kind_of_model(run_on_arrays):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 4))
    y = x[:, 0] + rng.logistic(size=600) > 0
    keys = {
        "max_depth": 3,
        "n_estimators": 40,
        "validation__show_test": True,
        "data__test_size": 0.3,
    }
    result = run_on_arrays(x, y, "adaboost", "gd", "holdout", **keys)
    curve, metrics = result.curve, result.metrics
    assert metrics["softening"] < 1
    assert curve.test[curve.chosen] == pytest.approx(
        log_loss(y[result.test.rows], result.test.values)
    )
    assert curve.train[0, curve.chosen] == pytest.approx(metrics["train_log_loss"])


def test_one_standard_error_applies_to_steps_under_a_penalty(run_on_arrays, noisy_data):
    lowest, simplest = (
        run_on_arrays(*noisy_data, "ridge", "gd", "kfold", degree=2, lam=1, validation__rule=rule)
        for rule in ("min", "1se")
    )
    means, errors = simplest.curve.val.mean(axis=0), simplest.curve.val.std(axis=0, ddof=1) / 5**0.5
    expected = np.flatnonzero(means <= means.min() + errors[means.argmin()])[0] + 1
    assert simplest.metrics["best_step"] == expected < lowest.metrics["best_step"]


def test_the_coding_of_a_two_valued_column_does_not_matter(run_on_arrays, noisy_data):
    x, y = noisy_data
    first, second = (
        run_on_arrays(np.c_[x[:, 0], (x[:, 1] > -3) + low], y, "ridge", lam=1, degree=3)
        for low in (0, 1)
    )
    assert len(first.coefficients.terms) == len(second.coefficients.terms) == 7
    np.testing.assert_allclose(first.train.values, second.train.values)


def test_a_training_curve_of_sampled_rows_has_the_classes_frequencies(run_on_arrays):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=20_000)})
    result = run_on_arrays(
        frame, rng.random(20_000) < 0.05, "logistic", "exact", "kfold", lam=[1e9, 1e8]
    )
    np.testing.assert_allclose(result.path.train[:, 0], result.path.val[:, 0], rtol=0.006)


def test_logistic_does_not_become_certain_because_validation_had_no_error(run_on_arrays):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 2))
    y = 20 * x[:, 0] + rng.logistic(size=len(x)) > 0
    train = np.flatnonzero(np.abs(x[:, 0]) > 0.3)[:60]  # by chance, none is near the boundary
    x[:, 0] += 0.3 * rng.normal(size=len(x)) * ~np.isin(np.arange(len(x)), train)
    chosen, lowest = (
        run_on_arrays(x[train], y[train], "logistic", validation="kfold", degree=1, lam=lam)
        for lam in ("auto", np.geomspace(6e3, 6e-7, 50).tolist())
    )
    assert lowest.metrics["lam"] < chosen.metrics["lam"] / 100
    assert log_loss(y, chosen.model.predict(x)) < log_loss(y, lowest.model.predict(x)) / 2
