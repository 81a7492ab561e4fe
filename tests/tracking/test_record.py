"""The stored form of a run, and its upload after a failure."""

import errno
import json
import shutil
import tarfile
from pathlib import Path

import pytest

from fitpath.tracking.model import collect_bundled_sources
from fitpath.tracking.record import RunDirectory, RunMetadata
from fitpath.tracking.runs import upload_run

ARCHIVE = Path(__file__).parents[1] / "stored" / "project.tar.xz"


@pytest.fixture
def record(tmp_path):
    """The record that release 0.1.0 kept when its store failed."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, [m for m in archive if "fitpath-unsent" in m.name])
    return RunDirectory(tmp_path / "fitpath-unsent" / "fitpath-record")


def test_run_json_has_the_keys_of_release_0_1_0(record):
    stored = json.loads((record.path / "run.json").read_text())
    assert record.read().model.input_names == ["area", "age", "town", "garden", "sold"]
    record.write(record.read())
    assert json.loads((record.path / "run.json").read_text()) == stored


def test_a_failed_run_has_no_model_or_dataset(record):
    metadata = RunMetadata("name", "experiment", {}, {}).mark_ended("FAILED", "Diverged.")
    record.write(metadata)
    assert record.read() == metadata


def test_bundled_sources_include_subpackages(tmp_path):
    for package, module in (("first", "trees/nodes.py"), ("second", "trees/splits.py")):
        (tmp_path / package / "trees").mkdir(parents=True)
        (tmp_path / package / module).write_text("depth = 1")
    first_name, sources = collect_bundled_sources(tmp_path / "first")
    assert sources == {"trees/nodes.py": b"depth = 1"}
    assert collect_bundled_sources(tmp_path / "second")[0] != first_name


@pytest.mark.parametrize(
    "method", ["log_model_artifacts", "finalize_logged_model", "set_terminated"]
)
def test_a_retried_upload_duplicates_nothing(bench, store, record, monkeypatch, method):
    def fail(*arguments):
        raise ConnectionError

    with monkeypatch.context() as patch, pytest.raises(ConnectionError):
        patch.setattr(store.client, method, fail)
        upload_run(store, record, figures=False)
    run_id = upload_run(store, record, figures=False)

    [run] = bench.search_runs()
    [model] = store.client.search_logged_models([run.info.experiment_id])
    assert (run.info.run_id, run.info.status, model.status) == (run_id, "FINISHED", "READY")
    assert [output.model_id for output in run.outputs.model_outputs] == [model.model_id]
    assert len(run.inputs.dataset_inputs) == 1
    assert len(store.client.get_metric_history(run_id, "val_rmse")) == 1


def test_a_logged_model_has_its_params_and_dataset(store, record):
    run = store.client.get_run(upload_run(store, record, figures=False))
    model = store.client.get_logged_model(run.outputs.model_outputs[0].model_id)
    assert model.params == run.data.params and model.params["model.name"] == "ridge"
    assert {metric.dataset_name for metric in model.metrics} == {"houses"}


def test_a_full_disk_leaves_no_partial_record(record, tmp_path, monkeypatch, read_tree):
    def write_empty_file(source, destination, **options):
        Path(destination).touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    before = read_tree(tmp_path)
    monkeypatch.setattr(shutil, "copyfile", write_empty_file)
    with pytest.raises(OSError, match="No space"):
        record.move_into(tmp_path / "full")
    assert read_tree(tmp_path) == before


def test_an_empty_record_does_not_block_the_others(bench, record):
    empty_path = bench.write_file("fitpath-unsent/fitpath-empty/run.json", "")
    (record.path / "run_id").touch()
    moved = record.move_into(bench.directory / "fitpath-unsent")
    output = bench.run("upload", expect_failure=True)
    assert f"{empty_path.parent} is not a complete run" in output.stderr
    assert [run.info.status for run in bench.search_runs()] == ["FINISHED"]
    assert not moved.path.exists()


def test_a_failed_runs_description_keeps_a_column_name_as_text():
    error = "Column '<b>*x*' is empty."
    tags = RunMetadata("run", "experiment", {}, {}).mark_ended("FAILED", error).tags
    assert tags["fitpath.error"] == error
    assert tags["mlflow.note.content"] == r"Column '&lt;b&gt;\*x\*' is empty."
