"""A sweep's reports, and an evaluation of its winner, through the real commands."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_poisson_deviance

from fitpath.inference.errors import InputError
from fitpath.tracking.model_lookup import find_best_run
from fitpath.tracking.results import find_fitted_run_ids, log_figures
from fitpath.tracking.store import TrackingStore


def generate_claims(seed, mean_age):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": rng.normal(mean_age, 8, 400), "years": rng.uniform(0.2, 3, 400)})
    frame["w"] = rng.uniform(1, 2, 400)
    return frame.assign(claims=rng.poisson(frame.years * np.exp((frame.age - 40) / 15)))


def list_images(path):
    return re.findall(r'<img alt="(\w+)" src="data:image/png', path.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def project(make_bench):
    bench, training, later = make_bench(), generate_claims(0, 40), generate_claims(1, 28)
    training.to_csv(bench.directory / "claims.csv", index=False)
    later.to_csv(bench.directory / "later.csv", index=False, sep=";", decimal=",")
    keys = "path=claims.csv", "target=claims", "weight=w", "exposure=years"
    sweep = bench.train(
        *("-m", "data=table", *(f"data.{key}" for key in keys), "tracking.experiment=claims"),
        *("model=ridge", "model.objective=poisson", "model.degree=1", "model.lam=0,1000"),
        *("training=exact", "data.test_size=0"),
    )
    output = bench.run("evaluate", sweep.info.run_id, "later.csv", "--decimal", "comma")
    return SimpleNamespace(
        bench=bench,
        store=TrackingStore.resolve(bench.uri),
        training=training,
        later=later,
        sweep=sweep,
        best=bench.client.get_run(sweep.data.tags["fitpath.best_run_id"]),
        evaluation=bench.client.get_run(output.run_id),
        stdout=output.stdout,
    )


def test_the_scores_are_those_of_the_file(project):
    training, later, bench = project.training, project.later, project.bench
    coefficients = pd.read_csv(bench.get_artifact_path(project.best, "coefficients.csv"))
    intercept, slope = coefficients.coefficient
    rates = {
        "test_deviance": np.exp(intercept + slope * later.age),
        "baseline_test_deviance": training.claims @ training.w / (training.years @ training.w),
    }
    for name, rate in rates.items():
        expected = mean_poisson_deviance(later.claims, rate * later.years, sample_weight=later.w)
        assert project.evaluation.data.metrics[name] == pytest.approx(expected)
    assert not any(name.startswith(("val_", "train_")) for name in project.evaluation.data.metrics)

    drift = pd.read_csv(bench.get_artifact_path(project.evaluation, "drift.csv"))
    assert list(drift.column[drift.drifted]) == ["age", "claims"]
    report = bench.get_artifact_path(project.evaluation, "report.html")
    for text in (project.stdout, report.read_text(encoding="utf-8")):
        assert "2 of 3 columns have drifted from training: age, claims." in text
    assert {"fit", "residuals", "effects"} <= set(list_images(report))


def test_an_evaluation_is_linked_to_its_model_and_never_ranked(project):
    evaluation, best = project.evaluation, project.best
    assert evaluation.info.status == "FINISHED"
    assert evaluation.info.experiment_id == best.info.experiment_id
    assert evaluation.data.tags["fitpath.evaluated_run_id"] == best.info.run_id
    assert evaluation.inputs.model_inputs[0].model_id == best.outputs.model_outputs[0].model_id
    assert evaluation.data.params["data.decimal"] == "comma"
    assert find_best_run(project.store, "claims").info.run_id == best.info.run_id
    assert len(find_fitted_run_ids(project.store, ["claims"])) == 2
    with pytest.raises(InputError, match=f"is an evaluation.*{best.info.run_id}"):
        find_best_run(project.store, evaluation.info.run_id)


def test_a_sweep_includes_its_winner_and_other_reports_get_figures_later(project, tmp_path):
    bench = project.bench
    children = bench.search_child_runs(project.sweep.info.run_id)
    [other] = [run for run in children if run.info.run_id != project.best.info.run_id]
    sweep_path, best_path, other_path = (
        bench.get_artifact_path(run, "report.html") for run in (project.sweep, project.best, other)
    )
    assert "fit" in list_images(best_path)
    [body] = re.findall("<main>(.*)</main>", best_path.read_text(encoding="utf-8"), re.DOTALL)
    assert body in sweep_path.read_text(encoding="utf-8")

    assert "In validation, deviance is" in other_path.read_text(encoding="utf-8")
    assert not list_images(other_path)
    log_figures(project.store, other.info.run_id, tmp_path)
    figures = sorted(path.stem for path in tmp_path.glob("*.png"))
    assert figures and sorted(list_images(other_path)) == figures
    assert (tmp_path / "report.html").read_bytes() == other_path.read_bytes()
