"""A store works in the directory to which it was moved or copied."""

import json
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from fitpath import InputError
from fitpath.tracking.model_lookup import download_model
from fitpath.tracking.runs import connect
from fitpath.tracking.store import TrackingStore

ARCHIVE = Path(__file__).parents[1] / "stored" / "project.tar.xz"


@pytest.fixture
def project(make_bench):
    """A project that release 0.1.0 created at /project, in another directory."""
    bench = make_bench(empty=True)
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(bench.directory)
    return bench, json.loads((bench.directory / "ids.json").read_text())


def dump_database(path):
    with closing(sqlite3.connect(path)) as connection:
        return "\n".join(connection.iterdump())


def test_reading_a_moved_store_does_not_modify_it(project, tmp_path, read_tree):
    bench, ids = project
    before = read_tree(bench.directory)
    bench.run("predict", "models:/houses@champion", "new.csv", "-o", tmp_path / "out.csv")
    assert "adaboost" in bench.run("compare", ids["sweep_id"], "-o", tmp_path / "report").stdout
    assert read_tree(bench.directory) == before
    expected = pd.read_csv(bench.directory / "expected_run.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), expected, rtol=1e-10)


def test_writing_to_a_moved_store_updates_every_location(project):
    bench, ids = project
    connect(TrackingStore.resolve(bench.uri, "houses"))
    assert "/project/mlruns" not in dump_database(bench.directory / "mlflow.db")
    assert bench.get_artifact_path(bench.client.get_run(ids["run_id"]), "config.yaml").is_file()
    model_path = Path.from_uri(bench.client.get_model_version_download_uri("houses", "1"))
    assert model_path.is_relative_to(bench.directory) and (model_path / "MLmodel").is_file()


def test_a_copy_resumes_a_sweep_and_leaves_the_original_alone(bench, tmp_path, read_tree):
    sweep = ("-m", "model=ols", "training=exact")
    parent_id = bench.run("train", *sweep, "model.degree=1,2").run_id
    original, before = bench.directory, read_tree(bench.directory)
    bench.directory = shutil.copytree(original, tmp_path / "mlruns" / "사본 50%25 (1)")
    output = bench.run("train", *sweep, "model.degree=1,2,3")
    assert output.run_id == parent_id and "2 already finished" in output.stdout
    assert read_tree(original) == before

    shutil.rmtree(original)
    store = TrackingStore.resolve(str(bench.directory / "mlflow.db"))
    assert store.client.get_run(parent_id).info.status == "FINISHED"
    assert "degree=3" in download_model(store, parent_id, tmp_path / "model").description


def test_a_database_moved_without_its_artifacts_still_finds_them(bench, train, tmp_path, read_tree):
    first_id = train()
    path = shutil.move(bench.directory / "mlflow.db", tmp_path)
    before = read_tree(bench.directory)
    train("model=baseline", f"tracking.uri={path}")
    assert read_tree(bench.directory) == before
    moved = TrackingStore.resolve(path)
    assert download_model(moved, first_id, tmp_path / "model").run_id == first_id

    shutil.rmtree(bench.directory / "mlruns")
    with pytest.raises(InputError, match="keep its mlruns directory beside its database"):
        download_model(moved, first_id, tmp_path / "model")


def test_a_location_that_the_user_chose_is_kept(store, tmp_path):
    location = (tmp_path / "shared" / "mlruns" / "team").as_uri()
    experiment_id = store.client.create_experiment("team", location)
    connect(store)
    assert store.client.get_experiment(experiment_id).artifact_location == location
