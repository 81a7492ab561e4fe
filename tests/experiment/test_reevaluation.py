import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from fitpath.experiment.profile import TrainingProfile
from fitpath.experiment.reevaluation import evaluate_model
from fitpath.experiment.run import load_run_table, run_experiment
from fitpath.inference.errors import InputError
from fitpath.inference.parse import parse_frame
from fitpath.inference.predictor import Predictor
from fitpath.report.charts import build_charts
from fitpath.report.run_report import write_report
from fitpath.report.tables import write_tables
from fitpath.settings import (
    ModelSettings,
    Settings,
    TableSettings,
    TrainingSettings,
    ValidationSettings,
)


def generate_frame(row_count, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=["a", "b", "c"])
    frame["debt"] = rng.exponential(size=row_count) * (rng.random(row_count) < 0.05)
    frame["town"] = rng.choice(["007", "Metz", "NA"], row_count)
    frame["w"] = rng.integers(1, 4, row_count)
    frame["amount"] = 10 + frame.a + (frame.town == "Metz") + rng.normal(size=row_count)
    frame["is_late"] = frame.amount > 10.5
    frame["band"] = pd.cut(frame.amount, [0, 9.5, 11, 20], labels=["low", "middle", "high"])
    return frame


class SavedModel:
    """A model and its profile, as they load from disk."""

    def __init__(self, directory, target, model, **keys):
        self.directory, self.frame = directory, generate_frame(500, seed=0)
        self.frame.to_csv(directory / "training.csv", index=False)
        inputs = {"features": ["a", "b", "c", "debt", "town"]} | keys
        data = TableSettings(path=str(directory / "training.csv"), target=target, **inputs)
        settings = Settings(data, model, TrainingSettings("exact"), ValidationSettings(folds=2))
        self.result = run_experiment(settings, load_run_table(settings))
        self.result.model.save(directory)
        TrainingProfile.build(self.result).save(directory)
        self.predictor, self.profile = Predictor.load(directory), TrainingProfile.load(directory)

    def evaluate(self, frame, profile=None, **keys):
        frame.to_csv(self.directory / "new.csv", index=False)
        data = TableSettings(path=str(self.directory / "new.csv"), target="unused", **keys)
        return evaluate_model(self.predictor, profile or self.profile, data, "a run")


@pytest.fixture(scope="module")
def regressor(tmp_path_factory):
    model = ModelSettings("ols", degree=1)
    return SavedModel(tmp_path_factory.mktemp("regressor"), "amount", model, weight="w")


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    costs = {"false_negative": 5, "false_positive": 1}
    model = ModelSettings("logistic", degree=1, lam=0.01, costs=costs)
    return SavedModel(tmp_path_factory.mktemp("classifier"), "is_late", model)


def list_drifted(result):
    return {drift.name: drift.change for drift in result.reevaluation.drifts if drift.has_drifted}


@pytest.mark.parametrize(
    ("target", "model", "keys"),
    [
        ("amount", ModelSettings("ridge", degree=1, lam=1, objective="huber"), {"weight": "w"}),
        ("amount", ModelSettings("spline", objective="gamma"), {}),
        ("amount", ModelSettings("baseline"), {"features": ["a"]}),
        ("band", ModelSettings("gbm", n_estimators=5), {}),
        ("is_late", ModelSettings("adaboost", n_estimators=5), {"features": ["a", "b"]}),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_the_original_test_rows_give_the_original_scores(tmp_path, target, model, keys):
    saved = SavedModel(tmp_path, target, model, **keys)
    result = saved.evaluate(saved.frame.iloc[saved.result.test.rows, ::-1])
    expected = {name: value for name, value in saved.result.metrics.items() if "test_" in name}
    assert len(expected) >= 6
    assert {n: v for n, v in result.metrics.items() if "test_" in n} == pytest.approx(expected)
    assert not result.warnings and not list_drifted(result)
    write_tables(result, tmp_path)
    write_report(result, "", build_charts(result).plots, tmp_path)
    assert "No drift was detected" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("row_count", [1, 15, 100, 3000])
def test_new_rows_of_the_same_distribution_have_no_drift(regressor, row_count):
    assert list_drifted(regressor.evaluate(generate_frame(row_count, seed=row_count))) == {}


def test_each_kind_of_drift_is_named(regressor, tmp_path):
    frame = generate_frame(400, seed=1)
    frame["b"] += 1
    frame.loc[:99, "c"] = None
    frame.loc[:199, "debt"] = 1
    frame.loc[:199, "town"] = "Lyon"
    drifted = list_drifted(result := regressor.evaluate(frame))
    write_tables(result, tmp_path)
    assert "(unseen)" in (tmp_path / "effects.csv").read_text()
    assert drifted.keys() == {"b", "c", "debt", "town"}
    assert drifted["c"].startswith("missing 0% to 2")
    assert drifted["town"].startswith("unseen levels 0% to ")
    assert drifted["b"].endswith(f"to {np.average(frame.b, weights=frame.w):.4g}")
    reconstructed = TrainingProfile.reconstruct(regressor.predictor, {}, {"n_rows": 400}, "")
    assert list_drifted(regressor.evaluate(frame, reconstructed)).keys() == drifted.keys()
    assert not list_drifted(regressor.evaluate(generate_frame(400, seed=1), reconstructed))


def test_rows_without_a_label_and_totals_are_left_out(regressor):
    frame = generate_frame(50, seed=1)[["town", "a", "b", "c", "debt", "w", "amount"]]
    frame.loc[[3, 4], "amount"], frame.loc[5, "town"], frame.loc[6, "town"] = None, None, "Lyon"
    total = pd.DataFrame([{"town": "Total", **frame.sum(numeric_only=True)}])
    result, rows = regressor.evaluate(pd.concat([frame, total])), frame.dropna(subset="amount")
    predictions = regressor.predictor.predict(
        parse_frame(rows.fillna({"town": ""}), regressor.predictor.columns)
    )
    expected = metrics.root_mean_squared_error(rows.amount, predictions, sample_weight=rows.w)
    assert (result.metrics["n_rows"], result.metrics["test_rmse"]) == pytest.approx((48, expected))
    assert "Left out 2 rows with no 'amount'." in result.table.notes


def test_absent_weights_and_the_training_file_are_warned_of(regressor):
    [warning] = regressor.evaluate(generate_frame(50, seed=1).drop(columns="w")).warnings
    assert "no column 'w'" in warning
    [warning] = regressor.evaluate(regressor.frame).warnings
    assert "trained on" in warning


@pytest.mark.parametrize("labels", [(0, 1), ("no", "YES"), (0.0, 1.0)])
def test_labels_match_in_any_spelling(classifier, labels):
    frame = classifier.frame.iloc[classifier.result.test.rows]
    result = classifier.evaluate(frame.assign(is_late=[labels[value] for value in frame.is_late]))
    for name in ("test_log_loss", "test_cost", "threshold"):
        assert result.metrics[name] == pytest.approx(classifier.result.metrics[name])


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_unknown_class_is_an_error_unless_it_is_declared_missing(classifier, tmp_path):
    frame = generate_frame(4, seed=1).assign(is_late=["True", "open", "NA", "open"])
    with pytest.raises(InputError, match=r"line 3.*no class 'open' \(rows .*: 2\)"):
        classifier.evaluate(frame)
    result = classifier.evaluate(frame, missing=["open"])
    assert result.metrics["n_rows"] == 1 and "test_auc" not in result.metrics
    write_tables(result, tmp_path)
    write_report(result, "", build_charts(result).plots, tmp_path)
    assert "On the 1 test row, log loss" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda f: f.rename(columns={"amount": "amounts"}), "no column 'amount'.*'amounts'"),
        (lambda f: f.drop(columns="town"), "lack a column that the model needs: 'town'"),
        (lambda f: f.assign(amount=None), "No row .* has a value for the target"),
        (lambda f: f.assign(amount=["tbd", *f.amount[1:]]), "line 2, column 'amount': 'tbd'"),
        (lambda f: f.assign(w=-1), "line 2, column 'w': data.weight needs 0 or more"),
        (lambda f: f.assign(w=0), "weight of 0"),
    ],
)
def test_bad_files_are_rejected(regressor, edit, message):
    with pytest.raises(InputError, match=message):
        regressor.evaluate(edit(generate_frame(20, seed=1)))
