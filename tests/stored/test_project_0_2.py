"""A whole project directory of release 0.2.0 opens through the real commands.

To keep the archive small, it has only the figures of the sweep's best run, and no report.html of
the evaluation or of the sweep's parent.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

ARCHIVE = Path(__file__).parent / "project-0.2.0.tar.xz"


def find_artifact_directory(project, run_id):
    [directory] = project.directory.glob(f"mlruns/*/{run_id}/artifacts")
    return directory


def assert_predictions(project, expected_name):
    actual, expected = (
        pd.read_csv(project.directory / name, dtype={"town": str})
        for name in ("out.csv", f"expected_{expected_name}.csv")
    )
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("reference", "expected_name"),
    [("{project.sweep_id}", "sweep"), ("models:/homes@champion", "run")],
    ids=["sweep", "alias"],
)
def test_predict_gives_the_stored_predictions_and_effects(project, reference, expected_name):
    run = reference.format(project=project)
    project.run("predict", run, "new.csv", "--explain", "-o", "out.csv")
    assert_predictions(project, expected_name)


def test_compare_ranks_the_stored_runs_but_not_the_evaluation(project):
    project.run("compare", project.sweep_id, "homes")
    stored_path = find_artifact_directory(project, project.sweep_id) / "leaderboard.csv"
    stored = pd.read_csv(stored_path, index_col="run_id")
    ranked = pd.read_csv(project.directory / "comparison" / "leaderboard.csv", index_col="run_id")
    assert len(stored) == 3 and set(ranked.index) == {*stored.index, project.run_id}
    columns = ["rank", "name", "validation", "standard_error", "behind_best", "test"]
    pd.testing.assert_frame_equal(ranked.loc[stored.index, columns], stored[columns])


def test_figures_draws_the_stored_charts_into_the_stored_report(project):
    [run] = project.search_runs("params.`model.name` = 'gbm'")
    directory = find_artifact_directory(project, run.info.run_id)
    assert not (directory / "figures").exists()
    project.run("figures", run.info.run_id)
    plots = json.loads((directory / "charts.json").read_text())["plots"]
    figures = {path.stem: path.read_bytes()[:4] for path in directory.glob("figures/*")}
    assert figures == dict.fromkeys(plots, b"\x89PNG") != {}
    assert (directory / "report.html").read_text().count("data:image/png") == len(figures)


def test_evaluate_repeats_the_stored_evaluation(project):
    output = project.run("evaluate", project.run_id, "labelled.csv")
    stored, repeated = map(project.client.get_run, (project.evaluation_id, output.run_id))
    assert repeated.data.tags["fitpath.evaluated_run_id"] == project.run_id
    metrics = {name: repeated.data.metrics.get(name) for name in stored.data.metrics}
    assert "test_rmse" in metrics and metrics == pytest.approx(stored.data.metrics, rel=1e-9)


def test_upload_logs_the_whole_unsent_record_whose_config_repeats_it(project):
    record = project.directory / "fitpath-unsent" / "fitpath-record"
    stored = json.loads((record / "run.json").read_text())
    artifacts = {path.name: path.read_bytes() for path in (record / "artifacts").iterdir()}
    del artifacts["report.html"]  # the upload adds the figures to it
    project.run("upload")
    assert not record.exists()

    [run] = project.search_runs("params.`model.objective` = 'poisson'")
    assert (run.info.status, run.data.params) == ("FINISHED", stored["params"])
    assert run.data.metrics.items() >= stored["metrics"].items()
    assert run.data.tags.items() >= stored["tags"].items()
    artifact_directory = project.get_artifact_path(run)
    assert {name: (artifact_directory / name).read_bytes() for name in artifacts} == artifacts
    assert "data:image/png" in (artifact_directory / "report.html").read_text()
    project.run("predict", run.info.run_id, "new.csv", "--explain", "-o", "out.csv")
    assert_predictions(project, "unsent")

    shutil.copy(artifact_directory / "config.yaml", project.directory)
    repeated = project.train("config.yaml", "data.path=homes.csv")  # its path is absolute
    assert repeated.data.params.items() >= stored["params"].items()
    for name in ("lam", "val_deviance", "test_deviance"):
        assert repeated.data.metrics[name] == pytest.approx(stored["metrics"][name], rel=1e-6)


@pytest.mark.slow  # the bundled code compiles its kernels again
def test_mlflow_loads_the_stored_blend_with_its_bundled_code(project):
    script = """
        import sys

        import mlflow
        import pandas as pd

        sys.modules["fitpath"] = None  # as if it were not installed
        frame = pd.read_csv("new.csv", dtype=str, keep_default_na=False)
        details = mlflow.pyfunc.load_model(sys.argv[1]).predict(frame, params={"explain": True})
        frame.join(details).to_csv("out.csv", index=False)
        """
    [output] = project.client.get_run(project.run_id).outputs.model_outputs
    [directory] = project.directory.glob(f"mlruns/*/models/{output.model_id}/artifacts")
    project.run(project.write_file("load.py", script), directory, program="python")
    assert_predictions(project, "run")
