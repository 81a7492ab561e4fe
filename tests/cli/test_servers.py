"""The UI, a tracking server, and an installed wheel."""

import re
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import psutil
import pytest
import requests

pytestmark = pytest.mark.slow


def test_the_ui_serves_the_runs_on_loopback_and_stops_cleanly(bench, free_port):
    run = bench.train("training=exact")
    ui = bench.start("ui", "--port", free_port)
    link = next(line for line in ui.stdout if line.startswith("Open")).split()[1]
    server = f"http://127.0.0.1:{free_port}"
    page = f"#/experiments/{run.info.experiment_id}/runs?workflowType=machine_learning"
    assert link == f"{server}/{page}&viewStateShareKey=fitpath-scores"
    query = {"run_uuid": run.info.run_id, "path": "config.yaml"}
    assert "sine" in requests.get(f"{server}/get-artifact", params=query).text
    requests.post(f"{server}/api/2.0/mlflow/experiments/create", json={"name": "from the UI"})
    location = bench.client.get_experiment_by_name("from the UI").artifact_location
    assert Path.from_uri(location).parent == bench.directory / "mlruns"
    processes = psutil.Process(ui.pid).children(recursive=True)
    sockets = [s for p in processes for s in p.net_connections() if s.status == "LISTEN"]
    assert {s.laddr.ip for s in sockets} == {"127.0.0.1"}
    assert all(p.environ()["MLFLOW_DISABLE_TELEMETRY"] == "true" for p in processes)
    assert "not free" in bench.run("ui", "--port", free_port, expect_failure=True).stderr
    ui.terminate()
    assert ui.wait() == 0
    assert socket.socket().connect_ex(("127.0.0.1", free_port)) != 0


def test_a_tracking_server_gets_everything_but_the_credentials(bench, make_bench, free_port):
    arguments = ("server", "--host=127.0.0.1", f"--port={free_port}", "--workers=1")
    server_environment = {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_LOGGING_LEVEL": "ERROR",
    }
    server = bench.start(
        *arguments, "--uvicorn-opts=--no-access-log", program="mlflow", env=server_environment
    )
    bench.wait_until(lambda: socket.socket().connect_ex(("127.0.0.1", free_port)) == 0, server)
    user, uri = make_bench(empty=True), f"http://ann:s3cret@127.0.0.1:{free_port}"
    output = user.run("train", "-m", "model.degree=1,5", "training=exact", f"tracking.uri={uri}")
    assert re.search(rf"http://127.0.0.1:{free_port}/#/experiments/\d+/runs", output.stdout)
    assert not list(user.directory.iterdir())
    user.write_file("new.csv", "x\n0.5\n")
    predicted = user.run("predict", output.run_id, "new.csv", "--tracking-uri", uri)
    assert "degree=5" in predicted.stdout
    assert "s3cret" not in output.stdout + output.stderr + predicted.stdout + predicted.stderr
    for file in bench.directory.rglob("*"):
        assert file.is_dir() or b"s3cret" not in file.read_bytes(), file


def test_a_wheel_runs_with_a_users_own_configs_and_classes(bench, add_net, tmp_path):
    site, root = tmp_path / "site", Path(__file__).parents[2]
    install = ("install", "--quiet", "--no-deps", "--no-build-isolation", "--target", site, root)
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    arguments = add_net(bench)
    config_directory = (bench.directory / "conf").rename(bench.directory / "my configs")
    (bench.directory / "nets.py").rename(config_directory / "nets.py")
    env = {"PYTHONPATH": str(site)}
    assert str(site / "fitpath/conf") in bench.run("train", "--info=searchpath", env=env).stdout
    run = bench.train("--config-dir", config_directory, *arguments, "model.hidden=32", env=env)
    assert run.data.params["model.hidden"] == "32"


def test_each_command_runs_in_a_new_interpreter(bench):
    """The other tests preload the modules, which would hide a missing or circular import."""
    bench.write_file("new.csv", "x,y\n0.5,1\n0.7,1.2\n")
    run = partial(bench.run, preloaded=False)
    sweep_id = run("train", "-m", "model=ridge,gbm").run_id
    assert "Best: " in run("compare").stdout
    assert "Wrote 2 " in run("predict", sweep_id, "new.csv", "--explain").stdout
    assert run("evaluate", sweep_id, "new.csv").run_id
    run("figures", sweep_id, "-o", "figures")
    assert len(list(bench.directory.glob("figures/*"))) == 2
    for name in ("model.py", "model.sql"):
        run("export", sweep_id, "-o", name)
        assert "prediction" in (bench.directory / name).read_text()
    assert "fitpath-unsent" in run("upload", expect_failure=True).stderr
