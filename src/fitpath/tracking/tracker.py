"""The interface through which the rest of the program runs tasks on a store."""

import logging
import shlex
import sys
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from textwrap import shorten
from typing import Concatenate

from fitpath.inference.errors import InputError
from fitpath.processes import SynchronousExecutor, WorkerProcess
from fitpath.tracking import runs
from fitpath.tracking.filesystem import check_temporary_directory
from fitpath.tracking.record import RunDirectory
from fitpath.tracking.secrets import redact
from fitpath.tracking.store import StoreError, TrackingStore

type StoreTask[**P, T] = Callable[Concatenate[TrackingStore, P], T]

UNSENT_DIRECTORY = "fitpath-unsent"


def start_tracking_process() -> WorkerProcess:
    """Starts a process that imports MLflow while this one imports PyTorch."""
    process = WorkerProcess("fork" if sys.platform == "linux" else "spawn", disable_logging)
    process.submit(preload_modules, "mlflow", "mlflow.store.tracking.sqlalchemy_store")
    return process


def preload_modules(*modules: str) -> None:
    """Imports the named `modules`."""
    for module in modules:
        import_module(module)


def disable_logging() -> None:
    """Silences MLflow's log. Its failures are reported through exceptions."""
    logging.disable()


@dataclass(frozen=True)
class Tracker:
    """Runs tasks on `store` through `executor`, in the order of submission."""

    store: TrackingStore
    executor: Executor = field(default_factory=SynchronousExecutor)
    working_directory: Path = field(default_factory=Path.cwd)  # the parent of UNSENT_DIRECTORY

    @classmethod
    def open(cls, store: TrackingStore, executor: Executor | None = None) -> Tracker:
        """The tracker with which a command starts: its store has the experiment's name."""
        check_temporary_directory()
        tracker = cls(store, executor or SynchronousExecutor())
        if store.project_run_id or store.experiment_id:
            return replace(tracker, store=tracker.call(TrackingStore.bind_experiment))
        return tracker

    def submit[**P, T](self, task: StoreTask[P, T], *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Queues `task(store, *args, **kwargs)`."""
        try:
            return self.executor.submit(_run_task, task, self.store, *args, **kwargs)
        except RuntimeError:  # the tracking process has died
            return SynchronousExecutor().submit(_run_task, task, self.store, *args, **kwargs)

    def call[**P, T](self, task: StoreTask[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Queues `task(store, *args, **kwargs)` and waits for its result."""
        return self.submit(task, *args, **kwargs).result()

    def submit_upload(self, record: RunDirectory, figures: bool) -> Future[str]:
        """Queues `runs.upload_run`. Pass the future to `confirm_upload`."""
        return self.submit(runs.upload_run, record, figures)

    def confirm_upload(self, record: RunDirectory, upload: Future[str]) -> str:
        """Waits for `upload`, and returns the run's id. If it failed, keeps a FINISHED `record`."""
        try:
            run_id = upload.result()
        except Exception as error:
            if record.read().status != "FINISHED":
                record.remove()
                raise StoreError(str(error)) from None
            raise StoreError(
                f"{error}\nThe fitted result is kept. Once the store works, upload it with:\n"
                f"  fitpath upload {shlex.quote(str(self._keep_record(record)))}"
                f"{format_store_option(self.store)}"
            ) from None
        record.remove()
        return run_id

    def _keep_record(self, record: RunDirectory) -> Path:
        """Returns the directory to pass to `fitpath upload`."""
        try:
            return record.move_into(self.working_directory / UNSENT_DIRECTORY).path.parent
        except OSError:  # a full or read-only disk, which may be why the upload failed
            return record.path


def format_store_option(store: TrackingStore) -> str:
    """The --tracking-uri option that another command needs for `store`, with a leading space."""
    if store.uri == TrackingStore.resolve().uri:
        return ""
    return f" --tracking-uri {shlex.quote(redact(store.uri))}"


def _run_task[**P, T](
    task: StoreTask[P, T], store: TrackingStore, /, *args: P.args, **kwargs: P.kwargs
) -> T:
    """MLflow's exceptions are long, may contain credentials, and cannot all be pickled."""
    try:
        return task(store, *args, **kwargs)
    except InputError:
        raise
    except Exception as error:
        reason = redact(f"{type(error).__name__}: {error}").strip().splitlines()[0]
        raise StoreError(f"Cannot use the tracking store {store}. {shorten(reason, 300)}") from None
