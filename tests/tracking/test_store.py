"""Opening a store: its release, its experiment, and directories that cannot be written."""

import json
import sqlite3
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from fitpath import InputError
from fitpath.tracking.store import TrackingStore

MLFLOW_2_22_REVISION = "0584bdc529eb"


@pytest.fixture
def forbid_training(monkeypatch):
    def fail(*arguments):
        pytest.fail("training started")

    monkeypatch.setattr("fitpath.experiment.run.load_run_table", fail)


class Mlflow2Handler(BaseHTTPRequestHandler):
    """Answers as MLflow 2.22 does: it has runs and experiments, and no logged models."""

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        experiment = {"experiment_id": "1", "name": "fitpath", "lifecycle_stage": "active"}
        found = "logged-models" not in self.path
        self.send_response(200 if found else 404)
        self.end_headers()
        body = json.dumps({"experiment": experiment}) if found else "<title>404 Not Found</title>"
        self.wfile.write(body.encode())

    do_POST = do_GET


@pytest.mark.parametrize(
    ("revision", "message"),
    [
        (MLFLOW_2_22_REVISION, r"(?s)older than.*mlflow db upgrade sqlite:///.*mlflow.db"),
        ("0123456789ab", "newer than that of the installed MLflow"),
    ],
    ids=["older", "newer"],
)
def test_a_database_of_another_release_is_untouched(
    bench, store, train, forbid_training, read_tree, revision, message
):
    with closing(sqlite3.connect(store.database_path)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = ?", (revision,))
        connection.execute("DROP TABLE logged_model_tags")  # which makes MLflow migrate
    before = read_tree(bench.directory)
    with pytest.raises(InputError, match=message):
        train()
    with pytest.raises(InputError, match=message):
        store.find_experiment("fitpath")
    assert read_tree(bench.directory) == before


def test_a_2_x_server_is_refused_before_training(train, forbid_training):
    with ThreadingHTTPServer(("127.0.0.1", 0), Mlflow2Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        with pytest.raises(InputError, match="is older than MLflow 3"):
            train(f"tracking.uri=http://127.0.0.1:{server.server_port}")
        server.shutdown()


def test_an_experiment_of_a_server_is_refused_before_training(store, train, forbid_training):
    store.client.create_experiment("fitpath", "mlflow-artifacts:/1")
    with pytest.raises(InputError, match="keeps its artifacts on the tracking server"):
        train()


def test_mlflow_experiment_id_selects_the_experiment(store, train, monkeypatch):
    experiment_id = TrackingStore.resolve(experiment="houses").open_experiment()
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", experiment_id)
    assert store.client.get_run(train()).info.experiment_id == experiment_id
    assert TrackingStore.resolve(experiment="named").experiment == "named"
    assert TrackingStore.resolve("other.db").experiment == "fitpath"
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "99")
    with pytest.raises(InputError, match="MLFLOW_EXPERIMENT_ID=99 is not an active experiment"):
        train()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (".", "the store's directory {path}: Read-only file system"),
        ("mlflow.db", "the database {path}: it is read-only"),
        ("mlruns", "the artifact directory {path}/experiment-00dc81d4: Read-only file system"),
    ],
    ids=["directory", "database", "artifacts"],
)
@pytest.mark.long
def test_a_read_only_store_is_refused_before_training(bench, add_net, mount, name, message):
    (bench.directory / "mlruns").mkdir()
    overrides = (
        *add_net(bench),
        "model.failure_mode=crash",
    )  # training would exit without a message
    path = bench.directory / name
    mount("-o", "bind,ro", path, path)
    output = bench.run("train", *overrides, expect_failure=True)
    assert output.stderr == f"Error: Cannot write to {message.format(path=path)}.\n"


@pytest.mark.long
def test_a_read_only_project_can_be_read(bench, train, mount, tmp_path):
    run_id = train()
    bench.write_file("new.csv", "x\n0.5\n")
    mount("-o", "bind,ro", bench.directory, bench.directory)
    assert "Wrote 1 " in bench.run("predict", run_id, "new.csv", "-o", tmp_path / "out.csv").stdout
    for command in (["compare"], ["figures", run_id]):
        error = bench.run(*command, "-o", "out", expect_failure=True).stderr
        assert error == "Error: Cannot write to the output directory out: Read-only file system.\n"


def test_an_unwritable_sweep_directory_is_named(bench, quick_overrides):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    bench.write_file("sweeps", "not a directory")
    overrides = ("engine=joblib", "hydra.sweep.dir=sweeps/first", *quick_overrides)
    error = bench.run("train", "-m", *overrides, expect_failure=True).stderr
    assert "Error: Cannot write to the directory hydra.sweep.dir" in error


@pytest.mark.parametrize(
    "size", ["64k", pytest.param("3m", marks=pytest.mark.slow)], ids=["at_start", "after_training"]
)
@pytest.mark.long
def test_a_full_temporary_directory_is_named(bench, mount, quick_overrides, tmp_path, size):
    mount("-t", "tmpfs", "-o", f"size={size}", "tmpfs", tmp_path)
    overrides = (*quick_overrides, "data.n_train=100000")
    error = bench.run(
        "train", *overrides, env={"TMPDIR": str(tmp_path)}, expect_failure=True
    ).stderr
    assert error.startswith("Error: Cannot write") and "store" not in error
    assert str(tmp_path) in error and "No space left on device" in error
    expected_statuses = [] if size == "64k" else ["FAILED"]
    assert [run.info.status for run in bench.search_runs()] == expected_statuses
