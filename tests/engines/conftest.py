"""One sweep, with failures and a resume, for which every engine must give the same runs."""

import pytest


def collect_metrics(runs):
    return {
        (run.info.run_name.removesuffix(" on sine"), key): value
        for run in runs
        if run.info.status == "FINISHED"
        for key, value in run.data.metrics.items()
        if not key.startswith("live/")  # logged only if the run lasts a few seconds
    }


@pytest.fixture(scope="session")
def serial_metrics(make_bench, add_net):
    bench = make_bench()
    completed = bench.run("train", "-m", *add_net(bench), "model=ridge,lasso,net")
    metrics = collect_metrics(bench.search_child_runs(completed.run_id))
    assert len({metrics[model, "val_rmse"] for model in ("ridge", "lasso", "net")}) == 3
    return metrics


@pytest.fixture
def start_mlflow_server(free_port):
    """Serves a database and a bench's directory `artifacts` at `free_port`, on loopback."""

    def start_server(bench, database_uri):
        env = {
            "MLFLOW_BACKEND_STORE_URI": database_uri,
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "MLFLOW_LOGGING_LEVEL": "ERROR",
        }
        address = ("--host=127.0.0.1", f"--port={free_port}", "--uvicorn-opts=--no-access-log")
        arguments = ("server", *address, "--workers=1", "--artifacts-destination=artifacts")
        server = bench.start(*arguments, program="mlflow", env=env)
        for line in server.stderr:
            if "Uvicorn running" in line:
                return server
        pytest.fail(f"mlflow server exited with code {server.wait()}")

    return start_server


@pytest.fixture
def check_sweep(serial_metrics, add_net):
    """Sweeps with the given arguments, and returns both of the commands that this takes."""

    def run_and_check(bench, *arguments, **options):
        sweep = ("train", *add_net(bench), *arguments)
        for failure_mode in ("crash", "bug"):
            bench.write_file(
                f"conf/model/{failure_mode}.yaml",
                f"defaults: [net, _self_]\nfailure_mode: {failure_mode}",
            )
        first = bench.run(*sweep, "model=crash,ridge,bug,lasso", expect_failure=True, **options)
        assert "crash on sine: Its worker process died" in first.stderr
        assert "bug on sine: ZeroDivisionError: a bug of the user's" in first.stderr
        assert "Traceback" not in first.stderr and "Best: " in first.stdout
        assert bench.client.get_run(first.run_id).info.status == "FAILED"

        second = bench.run(*sweep, "model=ridge,lasso,net", **options)
        assert second.run_id == first.run_id and "2 already finished, 1 to run" in second.stdout
        parent, *children = bench.search_runs()
        assert (parent.info.run_id, parent.info.status) == (first.run_id, "FINISHED")
        assert {run.data.tags["mlflow.parentRunId"] for run in children} == {first.run_id}
        assert sorted((run.info.run_name, run.info.status) for run in children) == [
            ("bug on sine", "FAILED"),
            ("crash on sine", "FAILED"),
            ("lasso on sine", "FINISHED"),
            ("net on sine", "FINISHED"),
            ("ridge on sine", "FINISHED"),
        ]
        assert collect_metrics(children) == pytest.approx(serial_metrics, rel=1e-10)
        return first, second

    return run_and_check
