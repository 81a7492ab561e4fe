import os
import shlex
import subprocess
import sys

import pytest

import fitpath
from fitpath.tracking.store import TrackingStore


@pytest.fixture
def store(bench, monkeypatch):
    """The bench's store, which is also the default store of this process."""
    monkeypatch.chdir(bench.directory)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for name in ("TRACKING_URI", "EXPERIMENT_NAME", "EXPERIMENT_ID"):
        monkeypatch.delenv(f"MLFLOW_{name}", raising=False)
    return TrackingStore.resolve()


@pytest.fixture(scope="session")
def quick_overrides():
    return ("model=ols", "model.degree=1", "training=exact")


@pytest.fixture
def train(store, quick_overrides, monkeypatch):
    """Trains in this process, without rendering figures, and returns the run's id."""
    monkeypatch.setattr("fitpath.tracking.runs.render_figures", lambda *paths: None)
    return lambda *overrides: fitpath.run(overrides or quick_overrides).run_id


@pytest.fixture(scope="session")
def read_tree():
    """Reads the content of every file under a directory, by path."""
    return lambda root: {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


@pytest.fixture
def mount(bench):
    """Makes the bench's commands run in a private mount namespace, after `mount ARGUMENTS`."""
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]

    def set_mount(*arguments):
        command = shlex.join(["mount", *map(str, arguments)])
        # `cd` enters the new mount, if that covers the working directory.
        script = f'{command} && cd {shlex.quote(str(bench.directory))} && exec "$@"'
        bench.command_prefix = [*unshare, "sh", "-c", script, "sh"]
        try:
            subprocess.run([*bench.command_prefix, "true"], check=True, capture_output=True)
        except OSError, subprocess.CalledProcessError:
            pytest.skip("needs a private mount namespace")

    return set_mount
