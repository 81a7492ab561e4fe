"""One run of the real command, and what it leaves in the real store."""

import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

TRAIN_PY = Path(__file__).parents[2] / "train.py"


@pytest.fixture(scope="module")
def lasso(make_bench):
    bench = make_bench()
    hydra_settings = ("hydra.job.chdir=true", "+hydra.job.env_set.MLFLOW_EXPERIMENT_NAME=007")
    completed = bench.run("train", "model=lasso", *hydra_settings)
    return bench, completed, bench.client.get_run(completed.run_id)


def test_the_terminal_shows_the_scores_and_how_to_open_the_run(lasso):
    bench, completed, run = lasso
    assert completed.stdout.startswith(bench.get_artifact_path(run, "summary.txt").read_text())
    assert completed.stdout.endswith("fitpath ui 007\n")
    files = re.search(r"Files: +(mlruns.*)", completed.stdout)[1]
    assert (bench.directory / files).samefile(bench.get_artifact_path(run))


def test_only_the_store_is_left_in_the_directory(lasso):
    assert {path.name for path in lasso[0].directory.iterdir()} == {"mlflow.db", "mlruns"}


def test_a_hydra_setting_is_applied_or_reported(lasso):
    bench, completed, run = lasso
    assert bench.client.get_experiment(run.info.experiment_id).name == "007"
    assert "Warning: hydra.job.chdir has no effect" in completed.stderr


def test_params_are_the_used_keys(lasso):
    params = lasso[2].data.params
    assert params.items() >= {"model.name": "lasso", "model.lam": "auto", "data.seed": "7"}.items()
    assert not {"model.n_estimators", "model.l1_ratio", "tracking.uri"} & params.keys()


def test_origin_is_logged(lasso):
    run = lasso[2]
    assert (run.info.status, run.info.run_name) == ("FINISHED", "lasso on sine")
    assert run.data.tags["fitpath.code_digest"]
    assert run.inputs.dataset_inputs[0].dataset.digest == run.data.tags["fitpath.data_digest"]


def test_summary_metrics_have_one_value(lasso):
    bench, _, run = lasso
    for key in ("train_rmse", "val_rmse", "val_rmse_se", "test_r2", "lam", "n_nonzero", "n_rows"):
        assert len(bench.client.get_metric_history(run.info.run_id, key)) == 1, key


def test_thinned_curves_keep_the_first_and_the_kept_point(lasso):
    bench, _, run = lasso

    def get_history(key):
        return {m.step: m.value for m in bench.client.get_metric_history(run.info.run_id, key)}

    curve = get_history("curve/val_rmse")
    assert min(curve) == 1 and len(curve) <= 51
    assert pytest.approx(run.data.metrics["val_rmse"]) in curve.values()
    assert get_history("curve/val_rmse_sd").keys() == curve.keys()
    assert run.data.metrics["lam"] in get_history("path/lam").values()


def test_artifacts(lasso):
    bench, _, run = lasso
    with bench.get_artifact_path(run, "coefficients.csv").open() as file:
        assert next(csv.reader(file))[:2] == ["term", "coefficient"]
    assert bench.get_artifact_path(run, "predictions.csv").exists()
    assert len(list(bench.get_artifact_path(run, "figures").glob("*.png"))) >= 4
    assert json.loads(bench.get_artifact_path(run, "charts.json").read_text())


def test_a_run_repeats_from_its_config(lasso, bench):
    first_bench, _, first = lasso
    again = bench.train(first_bench.get_artifact_path(first, "config.yaml"))
    assert (again.data.metrics, again.data.params) == (first.data.metrics, first.data.params)


def test_a_config_is_found_by_hydras_flags_too(lasso):
    bench, _, run = lasso
    shown = bench.run(
        "train", "-cp", bench.get_artifact_path(run), "-cn", "config", "--cfg", "job"
    ).stdout
    assert yaml.safe_load(shown) == yaml.safe_load(
        bench.get_artifact_path(run, "config.yaml").read_text()
    )


@pytest.mark.long
def test_a_project_run_is_reused(bench):
    experiment = bench.client.create_experiment("project", str(bench.directory / "files"))
    run_id = bench.client.create_run(experiment).info.run_id
    env = {"MLFLOW_RUN_ID": run_id, "MLFLOW_TRACKING_URI": bench.uri}
    completed = bench.run("train", "experiment=early_stopping", env=env)
    (run,) = bench.search_runs()
    assert (run.info.run_id, run.info.status) == (run_id, "FINISHED")
    assert run.data.metrics["best_step"] == 19283
    steps = {point.step for point in bench.client.get_metric_history(run_id, "curve/val_rmse")}
    assert steps >= {1, 19283, 100_000}
    assert bench.get_artifact_path(run, "early_stopping.png").exists()
    assert re.search(r"Figure: .*early_stopping.png", completed.stdout)


@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [
        (["--help"], 0, "examples:"),
        (["model.lam=-1"], 1, "Error: model.lam must be"),
        (["--model", "lasso"], 2, "Settings have no dashes"),
    ],
)
def test_help_and_argument_errors_do_not_import_torch(tmp_path, arguments, status, text):
    command = [sys.executable, "-v", TRAIN_PY, *arguments]
    completed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert completed.returncode == status
    assert text in completed.stdout + completed.stderr
    assert "Traceback" not in completed.stderr
    assert "import 'torch'" not in completed.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        ("experiment.run tracking.contents", "mlflow matplotlib"),
        ("report.comparison report.lessons report.render", "torch numba"),
    ],
)
def test_each_process_imports_only_its_own_libraries(modules, absent):
    imports = ", ".join(f"fitpath.{name}" for name in ["cli.train", *modules.split()])
    script = f"import sys, {imports}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not set(absent.split()) & set(loaded)
