"""`fitpath ui`: serves MLflow's UI on loopback, and prints the URL of the runs table."""

import os
import socket
import subprocess
import sys
import time
from argparse import Namespace
from contextlib import suppress
from tempfile import TemporaryFile

import psutil

from fitpath.cli.terminal import open_tracker
from fitpath.inference.errors import InputError
from fitpath.tracking.relocation import ARTIFACT_DIRECTORY
from fitpath.tracking.runs import repair_store
from fitpath.tracking.store import TrackingStore
from fitpath.tracking.view import choose_experiment, prepare_runs_page

HOST = "127.0.0.1"
# MLflow applies a shared view only to a URL without filters, and then adds filters to the URL.
_RELOAD_HINT = 'To keep the score columns after a reload or Back, click "Override saved view" once.'


def run_command(options: Namespace) -> None:
    """Serves the store until interrupted. For a tracking server, only prints the URL."""
    tracker = open_tracker(TrackingStore.resolve_existing(options.tracking_uri))
    store = tracker.store
    experiment_id = tracker.call(choose_experiment, options.experiment)
    tracker.call(repair_store)
    if store.is_server:
        url = tracker.call(prepare_runs_page, str(store), experiment_id)
        print(f"The runs are at {url}\n{_RELOAD_HINT}")
        return
    port = _find_free_port(options.port)
    # One worker and no job runner: two processes in place of sixteen. The URI is passed in the
    # environment because other users can read a process's arguments.
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": store.mlflow_uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    arguments = ["-m", "mlflow", "server", f"--host={HOST}", f"--port={port}", "--workers=1"]
    if store.database_path:  # so that `fitpath train` can use an experiment created in the UI
        root = store.database_path.with_name(ARTIFACT_DIRECTORY)
        arguments.append(f"--default-artifact-root={root.as_uri()}")
    with TemporaryFile("w+", errors="replace") as log:
        server = subprocess.Popen(
            [sys.executable, *arguments], env=environment, stdout=log, stderr=log
        )
        try:
            print("Starting MLflow's UI...", flush=True)
            while server.poll() is None and not _is_listening(port):
                time.sleep(0.1)
            if server.poll() is None:
                url = tracker.call(prepare_runs_page, f"http://{HOST}:{port}", experiment_id)
                print(f"Open {url}\n{_RELOAD_HINT}\nPress Ctrl-C to stop.", flush=True)
                server.wait()
        except KeyboardInterrupt:
            return
        finally:
            _stop_server(server)
        log.seek(0)
        raise InputError("MLflow's server stopped:\n" + "".join(log.readlines()[-5:]))


def _find_free_port(requested_port: int) -> int:
    for port in [requested_port] if requested_port else [5000, 0]:
        with suppress(OSError, OverflowError), socket.create_server((HOST, port)) as listener:
            return int(listener.getsockname()[1])
    raise InputError(f"Port {requested_port} is not free: choose another with --port.")


def _is_listening(port: int) -> bool:
    with socket.socket() as connection:
        return connection.connect_ex((HOST, port)) == 0


def _stop_server(server: subprocess.Popen[bytes]) -> None:
    with suppress(psutil.NoSuchProcess):
        launcher = psutil.Process(server.pid)
        processes = [*launcher.children(recursive=True), launcher]
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        _, still_running = psutil.wait_procs(processes, timeout=5)
        for process in still_running:
            process.kill()
