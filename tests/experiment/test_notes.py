import numpy as np
import pandas as pd
import pytest

from fitpath.report.row_tables import iter_prediction_blocks
from fitpath.report.summary import format_summary


def has_note(result, text):
    return any(text in note for note in result.notes)


@pytest.mark.parametrize("step", [1, -1])
def test_time_folds_on_a_file_that_is_not_in_date_order(run_on_arrays, step):
    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=30)[::step]})
    result = run_on_arrays(frame, np.arange(30.0), validation="time")
    assert has_note(result, "validation.column='day'") == (step < 0)


def test_given_test_rows_that_share_groups_with_training(run_on_arrays, noisy_data):
    rows = np.arange(120)
    given = {"key": rows // 10.0, "test": rows > 94}
    result = run_on_arrays(*noisy_data, validation="group", validation__column="g", table=given)
    assert has_note(result, "inflate the test score: 1.")


def test_given_test_rows_that_are_copies_of_training_rows(run_on_frame):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3)), columns=["a", "b", "y"])
    frame = pd.concat([frame.assign(test=False), frame[:30].assign(test=True)])
    result = run_on_frame(frame, "ols", "exact", data__test_column="test")
    assert has_note(result, "inflate the test score: 30.")


def test_rows_of_weight_zero_are_not_called_validation(run_on_arrays, noisy_data):
    result = run_on_arrays(*noisy_data, validation="kfold", table={"weight": np.arange(120.0) % 3})
    assert "80 training, 40 zero-weight rows" in format_summary(result)
    names, codes = next(iter_prediction_blocks(result))["split"]
    assert [names[code] for code in codes[:3]] == ["unused", "train", "train"]


def test_medians_of_a_logged_target_fall_short_of_its_total(run_on_arrays):
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    assert has_note(run_on_arrays(x, np.exp(x + noise), data__log=["y"]), "add up to only")
    assert not has_note(run_on_arrays(x, np.exp(x + noise / 10), data__log=["y"]), "add up to only")


@pytest.mark.parametrize("seed", range(4))
def test_a_top_share_never_calls_every_row_of_a_weak_stump(run_on_arrays, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(600, 2)), np.where(rng.random(600) < 0.04, "yes", "no")
    result = run_on_arrays(x, y, "adaboost", "gd", "kfold", threshold="10%", n_estimators=1)
    called = result.model.predict_class_indices(result.train.values).mean()
    assert called < 0.05
    assert has_note(result, f"calls {called:.1%} of training rows positive, not 10%")


def test_test_rows_of_one_class_have_no_balanced_accuracy(run_on_arrays, noisy_data):
    x, y = noisy_data
    result = run_on_arrays(x, y > -15, "logistic", lam=1, table={"test": y < -20})
    assert has_note(result, "test rows have no 'True'")
    assert "test_accuracy" in result.metrics and "test_balanced_accuracy" not in result.metrics


@pytest.mark.parametrize(
    ("validation", "key", "value", "text"),
    [
        ("none", "nested", True, "validation.nested has no effect"),
        ("time", "repeats", 3, "validation.repeats has no effect"),
        ("kfold", "coverage", 0.9999, "too few validation rows for 99.99% intervals"),
    ],
)
def test_what_cannot_be_done_is_said(run_on_arrays, noisy_data, validation, key, value, text):
    assert not has_note(run_on_arrays(*noisy_data, validation=validation), text)
    assert has_note(
        run_on_arrays(*noisy_data, validation=validation, **{f"validation__{key}": value}), text
    )


def test_classifiers_log_their_out_of_fold_probabilities(run_on_arrays, noisy_data):
    result = run_on_arrays(noisy_data[0], noisy_data[1] > -15, "logistic", validation="kfold")
    (columns,) = iter_prediction_blocks(result)
    assert (columns["out_of_fold_probability_True"] == result.out_of_fold.values[:, 1]).all()


@pytest.mark.parametrize("defect", ["", "baseline", "intervals hold", "far worse"])
def test_scores_that_cannot_be_trusted_are_pointed_out(run_on_arrays, defect):
    rng, test = np.random.default_rng(0), np.arange(600) >= 500
    x = rng.normal(size=(600, 2))
    y = (defect != "baseline") * x[:, 0] + rng.normal(size=600)
    y[test] += 2 * (defect == "intervals hold")
    y[-1] += 100 * (defect == "far worse")
    notes = run_on_arrays(x, y, "ridge", validation="kfold", table={"test": test}).notes
    assert [defect in note for note in notes] == [True] * bool(defect)


@pytest.mark.parametrize(("model", "advice"), [("ols", ": "), ("adaboost", ": model=gbm ")])
def test_an_objective_is_advised_with_a_model_that_has_it(run_on_arrays, model, advice):
    x = np.random.default_rng(0).normal(size=200)
    result = run_on_arrays(x, 9 + np.exp(x), model, n_estimators=2)
    assert has_note(result, f"skewed{advice}model.objective=gamma")
