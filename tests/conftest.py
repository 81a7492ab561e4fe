import gc
import json
import multiprocessing.connection
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest
from hypothesis import settings

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already occupy every core
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")

gc.set_threshold(200_000)  # at the default, collections take a third of the imports' time

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the longest tests of commands")
    parser.addoption("--slow", action="store_true", help="run those, and servers and a browser too")


def pytest_collection_modifyitems(config, items):
    for marker in ("slow", "long"):
        if config.getoption(marker):
            return
        for item in items:
            if item.get_closest_marker(marker):
                item.add_marker(pytest.mark.skip(reason=f"runs with --{marker}"))


@pytest.fixture(scope="session")
def public_data():
    """The directory of public tables (nist, esl, real, messy), which the project does not ship."""
    directory = Path(os.environ.get("FITPATH_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip("the public tables are absent; set FITPATH_TEST_DATA to their directory")
    return directory


class ForkedProcess:
    """The part of Popen's interface that the tests use, for a child of command_server.py."""

    def __init__(self, stdout, stderr, status):
        self.stdout, self.stderr = os.fdopen(stdout), os.fdopen(stderr)
        self.status_pipe = os.fdopen(status, "rb", buffering=0)
        self.pid, self.returncode = int(self.status_pipe.readline()), None

    def poll(self):
        return self.wait(timeout=0)

    def wait(self, timeout=None):
        if self.returncode is None and multiprocessing.connection.wait([self.status_pipe], timeout):
            with self.status_pipe:
                self.returncode = int(self.status_pipe.readline())
        return self.returncode

    def communicate(self, timeout=None):
        with ThreadPoolExecutor() as executor:
            outputs = [
                executor.submit(lambda pipe: "" if pipe.closed else pipe.read(), pipe)
                for pipe in (self.stdout, self.stderr)
            ]
            try:
                assert self.wait(timeout) is not None, f"no exit within timeout={timeout}"
            except BaseException:  # or the readers would never end
                os.killpg(self.pid, signal.SIGKILL)
                raise
            return tuple(output.result() for output in outputs)

    def terminate(self):
        os.kill(self.pid, signal.SIGTERM)

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)


class CommandServer:
    """The client of command_server.py, which it starts on first use."""

    def __init__(self):
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("MLFLOW_", "PYTEST_"))}
        self.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.connection = self.process = None

    def start_command(self, arguments, directory):
        if not self.process:
            self.connection, server_end = socket.socketpair()
            command = [sys.executable, Path(__file__).with_name("command_server.py")]
            with server_end:
                self.process = subprocess.Popen(
                    command,
                    env=self.env,
                    stdin=server_end,
                    stdout=subprocess.PIPE,
                    start_new_session=True,
                )
        read_ends, write_ends = zip(*(os.pipe() for _ in range(3)), strict=True)
        socket.send_fds(self.connection, [b"\n"], write_ends)
        for descriptor in write_ends:
            os.close(descriptor)
        request = {"arguments": list(map(str, arguments)), "directory": str(directory)}
        self.connection.sendall(json.dumps(request).encode() + b"\n")
        return ForkedProcess(*read_ends)

    def close(self):
        if self.process:
            self.connection.close()
            self.process.kill()
            self.process.communicate()


class Bench:
    """A directory in which the real command runs, and the store that it leaves there."""

    def __init__(self, directory, command_server, template_store=None):
        self.directory = directory
        self.command_server = command_server
        self.uri = f"sqlite:///{directory / 'mlflow.db'}"
        self.env = dict(command_server.env)
        self.command_prefix = []  # such as unshare and its arguments
        self.processes = []
        if template_store:  # creating one takes seconds
            shutil.copy(template_store, directory / "mlflow.db")

    def start(self, *arguments, env=None, program="fitpath", preloaded=True):
        """Starts `fitpath ARGUMENTS` in a process group of its own.

        It is a new interpreter, unless it is `preloaded` and has the default environment.
        """
        if program != "fitpath":  # fitpath must disable telemetry itself
            env = {"MLFLOW_DISABLE_TELEMETRY": "true", **(env or {})}
        env = self.env | (env or {})
        is_default = program == "fitpath" and env == self.command_server.env
        if preloaded and is_default and not self.command_prefix:
            process = self.command_server.start_command(arguments, self.directory)
        else:
            path = Path(sys.executable).with_name(program)
            process = subprocess.Popen(
                [*self.command_prefix, path, *map(str, arguments)],
                cwd=self.directory,
                env=env,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
        self.processes.append(process)
        return process

    def run(self, *arguments, expect_failure=False, **options):
        """Runs the command, and returns its `stdout`, `stderr` and the `run_id` that it printed."""
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate(timeout=900)
        assert bool(process.returncode) == expect_failure, stdout + stderr
        id_match = re.search(r"(?:Run|Sweep) id: +(\w+)", stdout)
        return SimpleNamespace(stdout=stdout, stderr=stderr, run_id=id_match and id_match[1])

    def train(self, *arguments, **options):
        """Trains, and returns the logged run: a sweep's parent, if it is a sweep."""
        return self.client.get_run(self.run("train", *arguments, **options).run_id)

    @property
    def client(self):
        from mlflow import MlflowClient

        return MlflowClient(self.uri)

    def search_runs(self, condition=""):
        """The runs of every experiment, the oldest first."""
        ids = [experiment.experiment_id for experiment in self.client.search_experiments()]
        return self.client.search_runs(ids, condition, max_results=50_000)[::-1]

    def search_child_runs(self, parent_id):
        return self.search_runs(f"tags.`mlflow.parentRunId` = '{parent_id}'")

    def get_artifact_path(self, run, name=""):
        return Path(url2pathname(urlsplit(run.info.artifact_uri).path), name)

    def write_file(self, name, text):
        (path := self.directory / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    @staticmethod
    def wait_until(condition, process):
        """Waits, while the process lives, until `condition` returns a true value."""
        deadline = time.monotonic() + 600
        while not (value := condition()):
            assert process.poll() is None, process.communicate()
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return value

    def close(self):
        for process in self.processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            process.stdout.close()
            process.stderr.close()


@pytest.fixture(scope="session")
def make_bench(tmp_path_factory):
    """Makes a Bench, for fixtures that several tests share. `empty=True` gives it no store."""
    from mlflow import MlflowClient

    store = tmp_path_factory.mktemp("store") / "mlflow.db"
    MlflowClient(f"sqlite:///{store}").get_experiment("0")
    benches, command_server = [], CommandServer()

    def create_bench(empty=False):
        directory = tmp_path_factory.mktemp("bench")
        benches.append(Bench(directory, command_server, None if empty else store))
        return benches[-1]

    yield create_bench
    for bench in benches:
        bench.close()
    command_server.close()


@pytest.fixture
def bench(make_bench):
    instance = make_bench()
    yield instance
    instance.close()


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="session")
def postgres_directory():
    pytest.importorskip("psycopg", reason="needs the extra postgres")
    debian_paths = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))  # which are not on PATH
    if not (initdb := shutil.which("initdb") or (debian_paths and debian_paths[-1])):
        pytest.skip("needs PostgreSQL's server")
    return Path(initdb).resolve().parent


@pytest.fixture(scope="session")
def start_postgres(postgres_directory):
    """A context manager that serves a new database on loopback, and yields its URI."""

    @contextmanager
    def start_server(password):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        # PostgreSQL refuses to run as root, and another user cannot enter pytest's directories.
        with TemporaryDirectory() as directory:
            options = {"cwd": directory, "stdout": subprocess.DEVNULL}
            if os.geteuid() == 0:
                options["user"] = "nobody"
                shutil.chown(directory, "nobody")
            Path(directory, "password").write_text(password)
            login = ("--username=mlflow", "--pwfile=password", "--auth=scram-sha-256")
            settings = ("--encoding=UTF8", "--locale=C", "--no-sync")
            create = [postgres_directory / "initdb", "data", *login, *settings]
            subprocess.run(create, check=True, **options)
            address = ("-h", "127.0.0.1", "-p", str(port))
            serve = [postgres_directory / "postgres", "-D", "data", *address, "-k", "", "-F"]
            ready = [postgres_directory / "pg_isready", "--quiet", *address]
            with subprocess.Popen(serve, **options) as server:
                try:
                    Bench.wait_until(lambda: subprocess.run(ready).returncode == 0, server)
                    yield f"postgresql://mlflow:{password}@127.0.0.1:{port}/postgres"
                finally:
                    server.send_signal(signal.SIGINT)

    return start_server


@pytest.fixture(scope="session")
def add_net():
    """Gives a bench `model=net`, a user's model that fails as its `failure_mode` selects."""

    def add_model(bench):
        bench.write_file(
            "conf/model/net.yaml", "_target_: nets.Net\nhidden: 4\nfailure_mode: none\n"
        )
        bench.write_file(
            "nets.py",
            """
            import os, pathlib, torch

            class Net(torch.nn.Sequential):
                def __init__(self, n_inputs, n_outputs, hidden, failure_mode):
                    if failure_mode == "crash":
                        os._exit(3)
                    if failure_mode == "bug":
                        raise ZeroDivisionError("a bug of the user's")
                    layers = torch.nn.Linear(n_inputs, hidden), torch.nn.Linear(hidden, n_outputs)
                    super().__init__(*layers)
                    self.failure_mode, self.steps = failure_mode, 0

                def forward(self, x):
                    self.steps += self.training
                    hangs = self.failure_mode == "hang" and self.steps > 20
                    while hangs and os.path.exists("hold"):
                        pathlib.Path("hanging").touch()
                    return super().forward(x)
            """,
        )
        steps = ("training.max_steps=30", "training.early_stopping=false")
        return ("model=net", "model.degree=1", "training=adam", "validation=holdout", *steps)

    return add_model
