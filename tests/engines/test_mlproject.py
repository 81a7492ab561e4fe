"""`mlflow run`, on a copy of the project."""

import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


@pytest.fixture
def mlflow_run(bench):
    for name in ("MLproject", "environment.yml", "train.py"):
        shutil.copy(ROOT / name, bench.directory)
    for name in ("src", "conf"):
        (bench.directory / name).symlink_to(ROOT / name)

    def run(*overrides, options=(), **expected):
        pairs = (argument for override in overrides for argument in ("-P", override))
        arguments = ("run", ".", "--env-manager=local", *options, *pairs)
        return bench.run(*arguments, program="mlflow", **expected)

    return run


def test_a_single_run_takes_overrides_and_is_the_projects_run(bench, mlflow_run):
    bench.write_file(
        "my data (1).csv", "x,가격\n" + "".join(f"{x},{3 * x + 1}\n" for x in range(40))
    )
    table = ("data=table", "data.path=my data (1).csv", "data.target=가격")
    completed = mlflow_run(*table, "model=lasso", "model.lam=1e-9", "training=exact")
    [run] = bench.search_runs()
    assert (run.info.run_id, run.info.status) == (completed.run_id, "FINISHED")
    assert run.info.run_name == "lasso for 가격 on my data (1), lam=1e-09 training=exact"
    assert run.data.tags["mlflow.project.entryPoint"] == "main"
    assert run.data.metrics["lam"] == 1e-9 and run.data.metrics["test_rmse"] < 1e-8
    assert "fitpath ui Default" in completed.stdout


def test_a_sweep_has_the_projects_run_as_parent_and_resumes_under_it(bench, mlflow_run):
    options = ("-e", "sweep", "--experiment-name=trial")
    first = mlflow_run("model.degree=1,3", "training=exact", "sweep.n_jobs=2", options=options)
    second = mlflow_run("model.degree=1,3,5", "training=exact", options=options)
    assert second.run_id == first.run_id and "2 already finished, 1 to run" in second.stdout
    parent, *parallel, placeholder, five = runs = bench.search_runs()
    children = [*sorted(parallel, key=lambda run: run.info.run_name), five]
    assert (
        placeholder.info.run_name == "resuming ridge sweep of model.degree on sine, training=exact"
    )
    assert first.run_id in placeholder.data.tags["mlflow.note.content"]
    assert f"Run (ID '{parent.info.run_id}') succeeded" in first.stderr
    assert [run.info.run_name for run in children] == [
        f"ridge on sine, degree={n}" for n in (1, 3, 5)
    ]
    assert {run.data.tags["mlflow.parentRunId"] for run in children} == {first.run_id}
    trial = bench.client.get_experiment_by_name("trial").experiment_id
    assert {(run.info.status, run.info.experiment_id) for run in runs} == {("FINISHED", trial)}


def test_a_refused_command_leaves_its_run_failed(bench, mlflow_run):
    assert "--experiment-name a" in mlflow_run("tracking.experiment=a", expect_failure=True).stderr
    assert [run.info.status for run in bench.search_runs()] == ["FAILED"]
