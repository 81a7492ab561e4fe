from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls

from fitpath.features.design import Design, DesignConfig
from fitpath.inference.errors import InputError
from fitpath.inference.parse import parse_frame
from fitpath.inference.predictor import Predictor
from fitpath.reading.load import build_table_from_frame
from fitpath.report.charts import build_charts
from fitpath.report.summary import format_summary
from fitpath.selection.stacking import FoldOutputs, Stacker
from fitpath.settings import ModelSettings, Settings
from fitpath.solvers.losses import SquaredLoss
from fitpath.solvers.path import Status
from fitpath.trainers import create_trainer
from fitpath.trainers.spline import SplineTrainer


def make_frame(row_count=300):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-1, 1, (row_count, 3)), columns=list("abc"))
    return frame.assign(y=2 * frame.a - frame.b + rng.normal(0, 0.3, row_count))


def choose_blend(y, outputs, parts):
    table = build_table_from_frame(np.zeros((len(y), 1)), y, task="regression")
    loss, rows = SquaredLoss(), np.arange(len(y))
    validator = create_trainer(Settings(model=ModelSettings("auto"))).create_validator(
        table, [], False, loss
    )
    stacker = Stacker(Design(table, rows, DesignConfig(link=loss.link)), loss, validator)
    return stacker.choose([FoldOutputs(part, outputs[:, part, None]) for part in parts])


def test_weights_minimize_the_loss_and_are_cross_fitted():
    rng = np.random.default_rng(0)
    y = rng.normal(size=1000)
    errors = rng.normal(size=(2, 1000)) * [[0.6], [0.4]]
    outputs = y + np.vstack([errors, 2 * errors[0]])
    parts = np.split(np.arange(1000), 5)

    def solve(rows):  # a heavy last equation makes the weights sum to 1
        return nnls(np.vstack([outputs.T[rows], [1e5] * 3]), np.append(y[rows], 1e5))[0]

    weights, fold_weights = choose_blend(y, outputs, parts * 2)  # two repeats of the folds
    assert weights == pytest.approx(solve(slice(None)), abs=1e-3)
    assert weights[2] == 0
    assert fold_weights[0] == pytest.approx(solve(slice(200, None)), abs=1e-3)
    assert choose_blend(y + 1.7e9, outputs + 1.7e9, parts)[0] == pytest.approx(weights, abs=1e-3)


def test_a_linear_truth_keeps_the_linear_model_alone(run_frame):
    result = run_frame(make_frame(), "model=auto")
    assert [(m.name, m.weight) for m in result.members] == [("lasso", 1), ("spline", 0), ("gbm", 0)]
    assert "Model     auto: lasso, converged\n" in format_summary(result)
    assert "Kept      lasso alone (the simplest member" in format_summary(result)
    assert result.coefficients.values[1:3, 0] == pytest.approx([2, -1], abs=0.1)
    lasso = run_frame(make_frame(), "model=lasso", "training=exact")
    assert result.members[0].score == pytest.approx(lasso.metrics["val_rmse"])
    assert result.metrics["val_rmse"] == pytest.approx(lasso.metrics["val_rmse"])


def test_a_blend_beats_its_members_and_is_saved_whole(run_frame, tmp_path):
    frame = make_frame(800)
    frame[list("def")] = np.random.default_rng(1).integers(0, 2, (len(frame), 3))
    # Splines are better at the curves, and trees at the product of three columns.
    logs = frame.y + 2 * np.sin(4 * frame.c) + 2.5 * frame.d * frame.e * frame.f
    frame["y"] = np.exp(logs / 10)
    overrides = "model=auto", "data.log=[y]", "validation.refit=true"
    result = run_frame(frame, *overrides)
    assert result.model.module.kind == "blend"
    expected = "auto, on the logarithm of y: a blend of spline and gbm"
    assert f"Model     {expected}\n" in format_summary(result)
    unconverged = replace(result, status=Status.NOT_CONVERGED)
    assert f"{expected}, one of which did not converge" in format_summary(unconverged)
    assert sum(member.weight for member in result.members) == pytest.approx(1)
    assert result.metrics["val_rmse"] < min(member.score for member in result.members)
    assert 0.8 < result.metrics["test_coverage"] < 0.98
    assert len(build_charts(result).plots["members"].panels) == 3

    result.model.save(tmp_path / "model")
    loaded = Predictor.load(tmp_path / "model")
    x = parse_frame(frame, loaded.columns)
    logs = [np.log(member.predict(x)) for member in loaded.module.members]
    expected = np.exp(np.average(logs, axis=0, weights=loaded.module.weights))
    assert result.model.predict(x) == pytest.approx(expected)


def test_classes_and_constraints_reach_every_member(run_frame):
    frame = make_frame()
    frame["y"] = np.where(frame.y + 3 * np.cos(4 * frame.c) > 0, "yes", "no")
    result = run_frame(frame, "model=auto", "model.monotone={c:1}", "validation=holdout")
    assert [member.name for member in result.members] == ["logistic", "spline", "gbm"]
    grid = np.column_stack([np.zeros((50, 2)), np.linspace(-1, 1, 50)])
    assert np.diff(result.model.predict(grid)[:, 1]).min() > -1e-9
    # Without the constraint, splines and trees would follow the cosine, and score under 0.4.
    assert min(member.score for member in result.members) > 0.45


def test_a_member_that_is_too_large_or_fails_is_skipped(run_frame, monkeypatch):
    def fail(*arguments):
        raise MemoryError

    monkeypatch.setattr(SplineTrainer, "estimate_cost", lambda *arguments: 5000.0)
    monkeypatch.setattr("fitpath.trainers.gbm.GBMTrainer.fit", fail)
    result = run_frame(make_frame(), "model=auto")
    assert "spline was skipped: too large" in format_summary(result)
    assert "gbm was skipped: MemoryError" in format_summary(result)
    assert "simplest member" not in format_summary(result)
    assert result.metrics["test_rmse"] < 0.4


@pytest.mark.parametrize(
    ("override", "message"),
    [("validation=none", "needs validation"), ("model.monotone={d:1}", "names 'd', not an input")],
)
def test_wrong_settings_are_named(run_frame, override, message):
    with pytest.raises(InputError, match=message):
        run_frame(make_frame(), "model=auto", override)
