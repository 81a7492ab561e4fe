"""Shared by the commands: the progress bar, the tracker, and the paths and hints they print."""

import shlex
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fitpath.jobs import interrupts
from fitpath.progress import PERCENT, Progress
from fitpath.tracking.record import SUMMARY_FILE
from fitpath.tracking.results import find_local_artifact, read_artifact
from fitpath.tracking.store import TrackingStore
from fitpath.tracking.tracker import Tracker, disable_logging, format_store_option
from fitpath.tracking.view import prepare_runs_page

PROGRESS_DELAY_SECONDS = 2.0  # before a bar appears
LOG_INTERVAL_SECONDS = 10.0  # between progress lines, when stderr is not a terminal
COMPILATION_NOTICE = "Compiling Numba kernels, which can take a minute. Later runs reuse them."


class _ProgressBar:
    def __init__(self) -> None:
        self._interval_start = 0.0
        self._stage = ""
        self._bar: Any = None

    def __call__(self, stage: str, completed: int, total: int) -> None:
        now = time.monotonic()
        self._interval_start = self._interval_start or now
        elapsed = now - self._interval_start
        if sys.stderr.isatty():
            if elapsed >= PROGRESS_DELAY_SECONDS:
                self._render(stage, completed, total)
        elif elapsed >= LOG_INTERVAL_SECONDS:
            suffix = {0: "", PERCENT: "%"}.get(total, f" of {total:,}")
            print(f"{stage}: {completed:,}{suffix}", file=sys.stderr)
            self._interval_start = now

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _render(self, stage: str, completed: int, total: int) -> None:
        # No remaining time is shown: most stages end long before `total`.
        layouts = {0: "{desc}: {n:,}", PERCENT: "{l_bar}{bar}| [{elapsed}]"}
        layout = layouts.get(total, "{l_bar}{bar}| {n:,}/{total:,} [{elapsed}]")
        total = 100 if total == PERCENT else total
        if self._bar is None or stage != self._stage or completed < self._bar.n:
            from tqdm import tqdm

            self.close()
            self._bar = tqdm(
                desc=stage,
                total=total,
                initial=completed,
                leave=False,
                bar_format=layout,
                miniters=0,
            )
            self._stage = stage
        self._bar.total = total
        self._bar.update(completed - self._bar.n)


@contextmanager
def open_progress_bar() -> Iterator[Progress]:
    """A progress callback that writes to stderr: a bar on a terminal, otherwise lines."""
    bar = _ProgressBar()
    try:
        yield bar
    finally:
        bar.close()


@contextmanager
def announce_compilation() -> Iterator[None]:
    """Prints one notice above any progress bar, if this process compiles an uncached kernel."""
    with interrupts.defer_signals():
        from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        has_printed = False  # Numba's compiler lock serializes the events

        def on_start(self, event: object) -> None:
            if not self.has_printed:
                from tqdm import tqdm

                self.has_printed = True
                tqdm.write(COMPILATION_NOTICE, file=sys.stderr, nolock=True)

        def on_end(self, event: object) -> None:
            """Required by Listener."""

    with event.install_listener("numba:compile", Announcer()):
        yield


def open_tracker(store: TrackingStore) -> Tracker:
    """A tracker for `store` that runs its tasks in this process."""
    disable_logging()
    return Tracker.open(store)


def format_ui_hint(tracker: Tracker) -> str:
    """The URL of the experiment's runs on a server, or else the command that serves them."""
    store = tracker.store
    if store.is_server:
        experiment_id = tracker.call(TrackingStore.open_experiment)
        return tracker.call(prepare_runs_page, str(store), experiment_id)
    is_default = store.experiment == TrackingStore.resolve().experiment
    experiment = "" if is_default else f" {shlex.quote(store.experiment)}"
    return f"{get_program_name()} ui{experiment}{format_store_option(store)}"


def get_program_name() -> str:
    """`fitpath`, or its path if its environment is not on PATH."""
    path = Path(sys.executable).with_name("fitpath")
    if path.exists() and not shutil.which("fitpath"):
        return shlex.quote(_format_path(path))
    return "fitpath"


def get_local_artifact_path(tracker: Tracker, run_id: str, name: str = "") -> str:
    """The path of a run's artifacts, or of the artifact `name`; empty if not on this machine."""
    path = tracker.call(find_local_artifact, run_id, name)
    return _format_path(path) if path else ""


def read_logged_summary(store: TrackingStore, run_id: str) -> str:
    """The text of the run's summary.txt."""
    return read_artifact(store, run_id, SUMMARY_FILE).rstrip()


def _format_path(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
