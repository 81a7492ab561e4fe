"""Models saved in each released format still load, and predict what they did then."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fitpath import InputError
from fitpath.experiment.profile import TrainingProfile
from fitpath.experiment.reevaluation import evaluate_model
from fitpath.inference.explanation import explain_rows
from fitpath.inference.parse import parse_frame
from fitpath.inference.predictor import FORMAT, MODULE_CLASSES, Predictor
from fitpath.progress import ignore_progress
from fitpath.settings import TableSettings

STORED = Path(__file__).parent / "models"


@pytest.mark.parametrize(
    "directory", sorted(STORED.glob("*/*")), ids=lambda f: f"{f.parent.name}-{f.name}"
)
def test_a_stored_model_predicts_as_it_did_and_is_explained(directory, monkeypatch):
    monkeypatch.syspath_prepend(directory)  # a user's module is stored beside its model
    model = Predictor.load(directory)
    expected = pd.read_csv(directory / "expected.csv", dtype={"town": str})
    inputs = expected[[column.name for column in model.columns]]
    actual = inputs.assign(**model.predict_details(parse_frame(inputs, model.columns)))
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-10)

    effects = explain_rows(model, parse_frame(inputs, model.columns))
    totals, shift = expected["prediction"], model.response.transform.log_shift
    if model.classes:
        logits = np.log(expected.filter(like="probability_").to_numpy())
        totals = logits.max(axis=1) - logits.mean(axis=1)
        if len(model.classes) == 2:
            totals = logits[:, model.positive] - logits[:, 1 - model.positive]
    elif model.response.is_logarithmic:
        totals = np.log(totals + (shift or 0))
    np.testing.assert_allclose(sum(effects.values()), totals, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("directory", sorted(STORED.glob("format3/*")), ids=lambda path: path.name)
def test_a_stored_model_gives_its_recorded_effects_and_evaluation(directory):
    model = Predictor.load(directory)
    rows = parse_frame(pd.read_csv(directory / "expected.csv", dtype={"town": str}), model.columns)
    expected = pd.read_csv(directory / "expected_effects.csv")
    actual = pd.DataFrame(explain_rows(model, rows))
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-9, atol=1e-9)

    data = TableSettings(path=str(STORED.parent / "homes_labelled.csv"), target=model.target)
    result = evaluate_model(model, TrainingProfile.load(directory), data, "run", ignore_progress)
    expected = json.loads((directory / "expected_metrics.json").read_text())
    metrics = {name: result.metrics.get(name) for name in expected}
    assert metrics == pytest.approx(expected, rel=1e-9)


def test_the_current_format_has_a_stored_model_of_each_module_kind():
    paths = STORED.glob(f"format{FORMAT}/**/model.json")
    assert {json.loads(path.read_text())["module"] for path in paths} == MODULE_CLASSES.keys()


def test_a_model_from_a_later_release_asks_for_an_upgrade(tmp_path):
    shutil.copytree(STORED / "format2" / "lasso", tmp_path, dirs_exist_ok=True)
    stored = json.loads((tmp_path / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(stored | {"format": FORMAT + 1}))
    with pytest.raises(InputError, match="upgrade fitpath"):
        Predictor.load(tmp_path)


def test_format_1_still_reads_zoned_dates_on_utcs_clock():
    model = Predictor.load(STORED / "format1" / "lasso")
    sold = [column for column in model.columns if column.kind == "date"]
    assert parse_frame(pd.DataFrame({"sold": ["1970-01-02T09:00+09:00"]}), sold).tolist() == [[1]]
