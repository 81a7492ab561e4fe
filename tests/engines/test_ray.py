"""Sweeps on Ray, through the real command, in a network namespace that has only loopback."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import psutil
import pytest

from fitpath.config.sources import ConfigSources
from fitpath.jobs.plan import build_plan

# Records and blocks, before any system call, each Python process's use of an external address.
AUDIT_HOOK = """
    import os, pathlib, sys

    def audit(event, arguments):
        host = None
        if event == "socket.getaddrinfo":
            host = arguments[0]
        elif event == "socket.connect" and isinstance(arguments[1], tuple):
            host = arguments[1][0]
        is_external = host not in (None, "", "localhost", "127.0.0.1", "::1")
        if is_external or (event == "open" and is_dashboard_read(arguments[0])):
            with pathlib.Path(__file__).with_name("events").open("a") as file:
                print(host or "bootstrap", file=file)
        if is_external:
            raise OSError("blocked by the test")
        is_job = "forkserver" in str(sys.orig_argv)
        if is_job and event == "open" and "nets.py" in str(arguments[0]):
            pathlib.Path(__file__).parent.with_name("job_home").write_text(str(pathlib.Path.home()))

    def is_dashboard_read(path):
        return str(path).endswith("ray_bootstrap_config.yaml") and "dashboard" in sys.argv[0]

    sys.addaudithook(audit)
    if node := os.environ.get("TEST_NODE"):
        pathlib.Path(__file__).with_name(f"{os.getpid()}.node").write_text(node)
    """


# `ray start` refuses to add a node while Ray is restricted to loopback; Cluster does not.
CLUSTER_SCRIPT = """
    import os, pathlib, signal, socket
    from ray.cluster_utils import Cluster

    assert socket.if_nameindex() == [(1, "lo")]
    pathlib.Path.home().joinpath("ray_bootstrap_config.yaml").write_text("{}")
    cluster = Cluster()
    for node, cpu_count in {"head": 0, "worker": 2}.items():
        os.environ["TEST_NODE"] = node
        cluster.add_node(num_cpus=cpu_count, include_dashboard=False)
    pathlib.Path("ready").touch()
    signal.pause()
    """
JOIN_CLUSTER = "hydra.launcher.ray.init.address=auto"


@pytest.fixture(autouse=True)
def require_plugin():
    pytest.importorskip("hydra_plugins.hydra_ray_launcher", reason="needs the extra ray")


def get_network_namespace_prefix():
    """A command that runs another in a network namespace of its own."""
    prefix = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"']
    probe = [*prefix, "-", sys.executable, "-c", "import socket; print(socket.if_nameindex())"]
    result = shutil.which("unshare") and subprocess.run(probe, capture_output=True, text=True)
    if not result or result.stdout != "[(1, 'lo')]\n":
        pytest.skip("Ray starts only in a network namespace with loopback alone (unshare and ip)")
    return [*prefix, "-"]


def find_ray_processes(home):
    result = psutil.process_iter(["environ"])
    return [
        process for process in result if (process.info["environ"] or {}).get("RAY_TMPDIR") == home
    ]


@pytest.fixture
def ray_home(bench):
    """A temporary home directory for `bench`, whose processes also get the audit hook."""
    with TemporaryDirectory(prefix="ray") as home:  # short, as its sockets' paths must be
        bench.write_file("audit/sitecustomize.py", AUDIT_HOOK)
        python_path = [str(bench.directory / "audit"), bench.env.get("PYTHONPATH", "")]
        bench.env |= {
            "HOME": home,
            "RAY_TMPDIR": home,
            "PYTHONPATH": os.pathsep.join(filter(None, python_path)),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        yield home
        processes = find_ray_processes(home)
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(processes, timeout=5)


@pytest.mark.slow
def test_ray_runs_a_sweep_without_external_traffic(bench, check_sweep, ray_home):
    bench.command_prefix = get_network_namespace_prefix()
    check_sweep(bench, "engine=ray", "+hydra.launcher.ray.init.num_cpus=2")
    assert not psutil.wait_procs(find_ray_processes(ray_home), timeout=60)[1]
    assert not list(Path(ray_home).glob("*ray_bootstrap*")) and not Path(ray_home, ".ray").exists()
    # Each of the two commands reached the branch that decides on the queries, and made none.
    assert (bench.directory / "audit/events").read_text().splitlines() == ["bootstrap"] * 2
    assert (bench.directory / "job_home").read_text() == ray_home


@pytest.mark.slow
def test_a_clusters_worker_node_runs_the_jobs_and_logs_them_to_the_server(
    bench, make_bench, check_sweep, ray_home, start_mlflow_server, free_port
):
    server, cluster = make_bench(), make_bench(empty=True)
    server.command_prefix = get_network_namespace_prefix()
    server.env, cluster.env = dict(bench.env), dict(bench.env)
    server_pid = start_mlflow_server(server, server.uri).pid
    enter_namespace = ["nsenter", f"--target={server_pid}", "--user", "--net"]
    bench.command_prefix = cluster.command_prefix = [*enter_namespace, "--preserve-credentials"]
    # A head that ray.init did not start posts one report, even with usage statistics disabled.
    cluster.env |= {"RAY_USAGE_STATS_REPORT_URL": ""}
    launcher = cluster.start(cluster.write_file("cluster.py", CLUSTER_SCRIPT), program="python")
    cluster.wait_until((cluster.directory / "ready").exists, launcher)

    (bench.directory / "mlflow.db").unlink()
    bench.env |= {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{free_port}", "RAY_AUTH_MODE": "token"}
    bench.uri = server.uri  # this process is outside the namespace, so it reads the database
    check_sweep(bench, "engine=ray", JOIN_CLUSTER)

    # Without the preset, on a file at a relative path, and under another experiment.
    bench.write_file("line.csv", "x,y\n" + "".join(f"{x},{2 * x + 1}\n" for x in range(40)))
    table = ("data=table", "data.path=line.csv", "data.target=y", "tracking.experiment=line")
    sweep = bench.run("train", "-m", "hydra/launcher=ray", JOIN_CLUSTER, *table, "model=ols,gbm")
    bench.write_file("new.csv", "x\n10.5\n")
    bench.run("predict", sweep.run_id, "new.csv", "-o", "out.csv")
    assert list(pd.read_csv(bench.directory / "out.csv")["prediction"]) == pytest.approx([22])

    children = [run for run in server.search_runs() if "mlflow.parentRunId" in run.data.tags]
    assert [run.info.status for run in children].count("FINISHED") == 5 and len(children) == 7
    for run in children:
        pid = run.data.tags["fitpath.process"].partition(":")[0]
        assert (bench.directory / f"audit/{pid}.node").read_text() == "worker"
        artifact_directory = server.directory / "artifacts" / run.info.experiment_id
        artifacts = {path.name for path in artifact_directory.glob(f"{run.info.run_id}/*/*")}
        assert "config.yaml" in artifacts
        if run.info.status == "FINISHED":
            assert artifacts >= {"charts.json", "predictions.csv", "summary.txt"}
            [output] = server.client.get_run(run.info.run_id).outputs.model_outputs
            assert list(artifact_directory.glob(f"models/{output.model_id}/**/model.json"))
    assert not [*bench.directory.glob("ml*"), *cluster.directory.glob("ml*")]
    assert not (bench.directory / "multirun").exists()
    assert launcher.poll() is None
    assert (bench.directory / "audit/events").read_text().splitlines() == ["bootstrap"]


def test_rays_preset_disables_external_traffic():
    assert build_plan(["engine=ray"], ConfigSources.find(), multirun=False).environment == {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "NUMBA_NUM_THREADS": "1",
    }


def test_joining_a_cluster_does_not_restrict_ray_to_loopback():
    plan = build_plan(["engine=ray", JOIN_CLUSTER], ConfigSources.find(), multirun=False)
    assert plan.environment == {"RAY_USAGE_STATS_ENABLED": "0", "NUMBA_NUM_THREADS": "1"}
