"""Real processes, real signals and a real store."""

import os
import signal
import socket
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from fitpath.tracking.runs import connect


def start_hanging_run(bench, add_net):
    bench.write_file("hold", "")
    process = bench.start("train", *add_net(bench), "model.failure_mode=hang")
    bench.wait_until((bench.directory / "hanging").exists, process)
    bench.wait_until(bench.search_runs, process)
    return process


def test_divergence_fails_the_run_with_a_short_message(bench):
    output = bench.run("train", "training.lr=10", expect_failure=True)
    (run,) = bench.search_runs()
    assert run.info.status == "FAILED" and run.data.params["training.lr"] == "10"
    assert output.stderr.endswith(f"Error: {run.data.tags['fitpath.error']}\n")
    assert "training.lr" in output.stderr and "Traceback" not in output.stderr


@pytest.mark.parametrize(
    ("send_signal", "signal_number"),
    [
        (os.killpg, signal.SIGINT),
        pytest.param(os.kill, signal.SIGTERM, marks=pytest.mark.slow),
        pytest.param(os.killpg, signal.SIGHUP, marks=pytest.mark.slow),
    ],
)
def test_a_signal_leaves_the_run_killed_with_its_curves(bench, add_net, send_signal, signal_number):
    process = start_hanging_run(bench, add_net)
    send_signal(process.pid, signal_number)
    _, stderr = process.communicate()
    assert process.returncode == 128 + signal_number and "Traceback" not in stderr
    (run,) = bench.search_runs()
    assert run.info.status == "KILLED"
    assert len(bench.client.get_metric_history(run.info.run_id, "curve/val_rmse")) > 1


def test_the_next_writing_command_closes_a_dead_run_but_not_a_live_one(bench, store, add_net):
    def get_statuses():
        return [run.info.status for run in bench.search_runs()]

    process = start_hanging_run(bench, add_net)
    connect(store)
    assert get_statuses() == ["RUNNING"]
    process.kill()
    process.communicate()  # returns only when no child process holds the pipes
    bench.run("compare", expect_failure=True)
    assert get_statuses() == ["RUNNING"]
    connect(store)
    assert get_statuses() == ["KILLED"]


@pytest.mark.slow
def test_commands_start_together_on_a_store_whose_creation_was_killed(make_bench, quick_overrides):
    bench = make_bench(empty=True)
    first = bench.start("train", *quick_overrides)
    bench.wait_until((bench.directory / "mlflow.db.lock").exists, first)
    os.killpg(first.pid, signal.SIGKILL)
    for process in [bench.start("train", *quick_overrides) for _ in range(4)]:
        assert (process.communicate()[1], process.returncode) == ("", 0)
    assert [run.info.status for run in bench.search_runs()] == ["FINISHED"] * 4
    assert {path.name for path in bench.directory.iterdir()} == {"mlflow.db", "mlruns"}


@pytest.mark.parametrize("blocked_names", [["mlruns"], ["mlruns", "fitpath-unsent"]], ids=len)
def test_a_result_is_kept_when_the_store_fails(bench, add_net, blocked_names):
    process = start_hanging_run(bench, add_net)
    blocking_files = [bench.write_file(name, "not a directory") for name in blocked_names]
    (bench.directory / "hold").unlink()
    command = process.communicate()[1].splitlines()[-1].split()
    assert process.returncode == 1 and command[:2] == ["fitpath", "upload"]
    for path in blocking_files:
        path.unlink()
    bench.run(*command[1:])
    (run,) = bench.search_runs()
    assert run.info.status == "FINISHED" and "fitpath.error" not in run.data.tags
    assert run.outputs.model_outputs and bench.get_artifact_path(run, "figures").is_dir()
    assert not (bench.directory / "fitpath-unsent").exists()


@pytest.mark.parametrize("silent", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_server_that_is_down(bench, silent):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if silent:
            server.listen()
        address = f"127.0.0.1:{server.getsockname()[1]}"
        output = bench.run(
            "train", f"tracking.uri=http://ann:s3cret@{address}", expect_failure=True
        )
    assert output.stderr.startswith(f"Error: The tracking server http://{address} does not answer.")


def test_the_credentials_of_a_data_uri_are_logged_nowhere(bench, tmp_path, quick_overrides):
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{i % 7},{i}\n" for i in range(30)))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        server_url = f"http://ann:s3cret@127.0.0.1:{server.server_port}"
        paths = f"data.path={server_url}/t.csv?sig=s3cret,{server_url}/gone.csv"
        output = bench.run(
            "train",
            "-m",
            "data=table",
            paths,
            "data.target=y",
            *quick_overrides,
            expect_failure=True,
        )
        server.shutdown()
    assert [run.info.status for run in bench.search_child_runs(output.run_id)] == [
        "FINISHED",
        "FAILED",
    ]
    assert "s3cret" not in output.stdout + output.stderr
    for file in bench.directory.rglob("*"):
        assert file.is_dir() or b"s3cret" not in file.read_bytes(), file
