"""A shared MLflow server on PostgreSQL, which serves the artifacts over HTTP."""

import subprocess
from pathlib import Path

import pandas as pd
import pytest

pytestmark = pytest.mark.slow

PASSWORD = "hunter2-s3cret"


@pytest.fixture
def database(start_postgres):
    with start_postgres(PASSWORD) as uri:
        yield uri


def test_a_team_shares_one_server(
    postgres_directory, database, make_bench, bench, check_sweep, start_mlflow_server, free_port
):
    start_mlflow_server(bench, database)
    ann, uri = make_bench(empty=True), f"http://ann:{PASSWORD}@127.0.0.1:{free_port}"
    ann.uri = f"http://127.0.0.1:{free_port}"
    completed = [*check_sweep(ann, "-m", "sweep.n_jobs=2", f"tracking.uri={uri}")]
    parent, *children = ann.search_runs()
    assert all(run.info.artifact_uri.startswith("mlflow-artifacts:") for run in children)
    assert not list(ann.directory.glob("ml*"))

    # A colleague has nothing but the address.
    bob = make_bench(empty=True)
    best = ann.client.get_run(parent.data.tags["fitpath.best_run_id"])
    ridge = next(run.info.run_id for run in children if run.info.run_name == "ridge on sine")
    [logged] = bench.directory.glob(f"artifacts/*/{ridge}/artifacts/coefficients.csv")
    intercept, slope = pd.read_csv(logged)["coefficient"]
    bob.write_file("new.csv", "x\n0.5\n")
    completed.append(bob.run("predict", ridge, "new.csv", env={"MLFLOW_TRACKING_URI": uri}))
    predicted = pd.read_csv(bob.directory / "new-predictions.csv")["prediction"]
    assert list(predicted) == pytest.approx([intercept + 0.5 * slope])
    for store in (uri, database):
        completed.append(bob.run("compare", "--tracking-uri", store))
        assert f"Best: {best.info.run_name}," in completed[-1].stdout

    wrong_uri = database.replace(PASSWORD, f"{PASSWORD}2")
    completed.append(bob.run("train", f"tracking.uri={wrong_uri}", expect_failure=True))
    assert "password authentication failed" in completed[-1].stderr

    assert not any(PASSWORD in command.stdout + command.stderr for command in completed)
    dump = subprocess.run(
        [postgres_directory / "pg_dump", database], capture_output=True, text=True
    ).stdout
    assert best.info.run_id in dump and PASSWORD not in dump
    for directory in (bench.directory, ann.directory, bob.directory):
        for file in filter(Path.is_file, directory.rglob("*")):
            assert PASSWORD.encode() not in file.read_bytes(), file
