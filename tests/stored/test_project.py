"""A whole project directory of release 0.1.0 opens through the real commands."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

ARCHIVE = Path(__file__).parent / "project.tar.xz"


def find_artifact_directory(project, run_id):
    [directory] = project.directory.glob(f"mlruns/*/{run_id}/artifacts")
    return directory


def assert_predictions(project, expected_name, output_name="out.csv"):
    actual, expected = (
        pd.read_csv(project.directory / name, dtype={"town": str})
        for name in (output_name, f"expected_{expected_name}.csv")
    )
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("reference", "expected_name"),
    [
        ("{project.run_id}", "run"),
        ("{project.sweep_id}", "sweep"),
        ("models:/houses/1", "run"),
        ("models:/houses@champion", "run"),
    ],
    ids=["run", "sweep", "version", "alias"],
)
def test_predict_gives_the_stored_predictions(project, reference, expected_name):
    project.run("predict", reference.format(project=project), "new.csv", "-o", "out.csv")
    assert_predictions(project, expected_name)


def test_compare_ranks_the_stored_runs(project):
    output = project.run("compare", project.sweep_id, "houses").stdout
    assert "lasso on houses" in output
    [stored_path] = project.directory.glob("mlruns/*/*/artifacts/leaderboard.csv")
    stored = pd.read_csv(stored_path, index_col="run_id")
    ranked = pd.read_csv(project.directory / "comparison" / "leaderboard.csv", index_col="run_id")
    assert set(ranked.index) == {*stored.index, project.run_id}
    columns = ["rank", "name", "validation", "standard_error", "behind_best", "test"]
    pd.testing.assert_frame_equal(ranked.loc[stored.index, columns], stored[columns])
    assert "adaboost" in (project.directory / "comparison" / "report.html").read_text()


def test_figures_draws_the_stored_charts(project):
    [run] = project.search_runs("attributes.run_name = 'logistic'")
    figure_directory = find_artifact_directory(project, run.info.run_id) / "figures"
    assert not figure_directory.exists()
    project.run("figures", project.sweep_id)
    figures = {path.stem: path.read_bytes() for path in figure_directory.iterdir()}
    assert figures.keys() >= {"lambda_curve", "roc", "confusion", "importances"}
    assert all(content.startswith(b"\x89PNG") for content in figures.values())
    report = (figure_directory.parent / "report.html").read_text()
    assert report.count("data:image/png") == len(figures) and "predicting bought" in report


def test_evaluate_scores_a_stored_model(project):
    frame = pd.read_csv(project.directory / "houses.csv", dtype={"town": str})
    artifact_directory = find_artifact_directory(project, project.run_id)
    logged = pd.read_csv(artifact_directory / "predictions.csv").query("split == 'test'")
    frame.iloc[logged.row - 1].to_csv(project.directory / "labelled.csv", index=False)
    output = project.run("evaluate", "models:/houses@champion", "labelled.csv")
    original, evaluation = map(project.client.get_run, (project.run_id, output.run_id))
    assert evaluation.data.tags["fitpath.evaluated_run_id"] == project.run_id
    for name in ("test_rmse", "test_mae", "test_coverage"):
        assert evaluation.data.metrics[name] == pytest.approx(original.data.metrics[name])
    assert "No drift was detected in 5 columns" in output.stdout


def test_upload_logs_the_whole_unsent_record(project):
    record = project.directory / "fitpath-unsent" / "fitpath-record"
    stored = json.loads((record / "run.json").read_text())
    artifacts = {path.name: path.read_bytes() for path in (record / "artifacts").iterdir()}
    project.run("upload")
    assert not record.exists()

    [run] = project.search_runs("attributes.run_name = 'ridge on houses'")
    assert run.info.status == "FINISHED"
    assert run.data.params == stored["params"]
    assert run.data.metrics.items() >= stored["metrics"].items()
    assert run.data.tags.items() >= stored["tags"].items()
    artifact_directory = project.get_artifact_path(run)
    assert artifact_directory.is_relative_to(project.directory)
    assert {name: (artifact_directory / name).read_bytes() for name in artifacts} == artifacts
    project.run("predict", run.info.run_id, "new.csv", "-o", "out.csv")
    assert_predictions(project, "unsent")


def test_a_stored_config_repeats_its_run(project):
    original = project.client.get_run(project.run_id)
    shutil.copy(find_artifact_directory(project, project.run_id) / "config.yaml", project.directory)
    repeated = project.train("config.yaml", "data.path=houses.csv")  # its path is absolute
    assert repeated.info.run_id != project.run_id
    assert project.get_artifact_path(repeated).is_relative_to(project.directory)
    expected = dict(original.data.metrics)
    # A price's lower bound is no longer negative, which narrows a few intervals.
    width = expected.pop("test_interval_width")
    assert 0.99 * width < repeated.data.metrics["test_interval_width"] < width
    metrics = {name: repeated.data.metrics.get(name) for name in expected}
    # The absolute tolerance is for duality gaps, which are rounding error.
    assert metrics == pytest.approx(expected, rel=1e-7, abs=1e-9)


@pytest.mark.long
def test_mlflow_loads_a_stored_model_with_its_bundled_code(project):
    script = """
        import sys

        import mlflow
        import pandas as pd

        sys.modules["fitpath"] = None  # as if it were not installed
        frame = pd.read_csv("new.csv", dtype=str, keep_default_na=False)
        for name, uri in zip(("run", "sweep"), sys.argv[1:]):
            details = mlflow.pyfunc.load_model(uri).predict(frame, params={"details": True})
            frame.join(details).to_csv(f"{name}.csv", index=False)
        """
    project.run("upload")  # MLflow itself finds moved artifacts once a command has written
    [boosted] = project.search_runs("attributes.run_name = 'adaboost'")
    uris = "models:/houses@champion", f"runs:/{boosted.info.run_id}/model"
    project.run(project.write_file("load.py", script), *uris, program="python")
    for name in ("run", "sweep"):
        assert_predictions(project, name, f"{name}.csv")
