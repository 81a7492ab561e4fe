"""Runs a sweep's jobs on this machine. Only the calling process writes to the store."""

import faulthandler
import gc
import os
import signal
import sys
from collections import deque
from collections.abc import Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from dataclasses import dataclass
from functools import partial

from fitpath.jobs import interrupts
from fitpath.jobs.execute import TRAINING_MODULES, TableCache, execute_job
from fitpath.jobs.job import Job
from fitpath.processes import SynchronousExecutor, WorkerProcess
from fitpath.progress import Progress, ignore_progress
from fitpath.tracking import runs
from fitpath.tracking.record import RunDirectory, RunMetadata, Tag
from fitpath.tracking.secrets import redact
from fitpath.tracking.store import StoreError
from fitpath.tracking.tracker import Tracker, preload_modules

_THREADED_LIBRARIES = ("OMP", "OPENBLAS", "MKL", "NUMBA")
_MAX_PENDING_UPLOADS = 16  # a SIGKILL loses these results
_table_cache = TableCache()


@dataclass(frozen=True)
class _RunningJob:
    worker: Executor
    metadata: RunMetadata
    directory: RunDirectory


def preload_workers(worker_count: int, environment: Mapping[str, str]) -> None:
    """Starts the imports that the jobs need, so that they overlap with opening the store.

    The cores are divided among the workers, unless `environment` sets a thread count.
    """
    if worker_count == 1:
        preload_modules(*TRAINING_MODULES)
        return
    # The libraries read these on import, which has not yet happened in the workers.
    thread_count = str(max(1, (os.process_cpu_count() or 1) // worker_count))
    for variable in (f"{library}_NUM_THREADS" for library in _THREADED_LIBRARIES):
        os.environ[variable] = environment.get(variable, thread_count)
    _start_forkserver()


def run_local_jobs(
    jobs: Mapping[str, Job],
    tracker: Tracker,
    parent_id: str,
    worker_count: int,
    progress: Progress,
) -> None:
    """Runs `jobs`, keyed by identity, until all end, a signal arrives or the store fails."""
    queued = deque(jobs.items())
    idle_workers: list[Executor] = [
        _create_worker() if worker_count > 1 else SynchronousExecutor()
        for _ in range(min(worker_count, len(jobs)))
    ]
    running: dict[Future[bool], _RunningJob] = {}
    uploads: deque[tuple[RunDirectory, Future[str]]] = deque()
    store_error: StoreError | None = None
    ended_count = 0

    def report_progress(*_: object) -> None:
        progress("jobs", ended_count, len(jobs))

    run_job = partial(_run_job, report_progress if worker_count == 1 else ignore_progress)
    try:
        while queued or running or uploads:
            report_progress()
            if interrupts.get_received_signal() or store_error:
                queued.clear()
            while queued and idle_workers:
                identity, job = queued.popleft()
                task = _begin_run(idle_workers.pop(), identity, job, tracker, parent_id)
                running[task.worker.submit(run_job, job, task.metadata, task.directory)] = task
            for future in _poll_jobs(running):
                task = running.pop(future)
                _record_worker_error(task, future.exception())
                idle_workers.append(_recycle_worker(task.worker, future))
                upload = tracker.submit_upload(task.directory, figures=False)
                uploads.append((task.directory, upload))
                ended_count += 1
            max_pending = _MAX_PENDING_UPLOADS if queued or running else 0
            while uploads and (len(uploads) > max_pending or uploads[0][1].done()):
                try:
                    tracker.confirm_upload(*uploads.popleft())
                except StoreError as error:
                    store_error = error
    finally:
        for worker in (*idle_workers, *(task.worker for task in running.values())):
            worker.shutdown()
    if store_error:
        raise StoreError(f"{store_error}\nThen run the sweep again to resume it.")


def run_isolated_job(identity: str, job: Job, tracker: Tracker, parent_id: str) -> None:
    """Runs and logs `job` in a new process, as Hydra's launchers stop once a worker dies."""
    with interrupts.defer_signals():
        _start_forkserver()
        with _create_worker() if sys.platform == "linux" else SynchronousExecutor() as worker:
            task = _begin_run(worker, identity, job, tracker, parent_id)
            future = worker.submit(_run_job, ignore_progress, job, task.metadata, task.directory)
            try:
                while not _poll_jobs({future: task}):
                    pass
                error = future.exception()
            except Exception as engine_error:  # from its signal handler, as on a timeout
                error = engine_error
        _record_worker_error(task, error)
        tracker.confirm_upload(task.directory, tracker.submit_upload(task.directory, figures=False))


def _start_forkserver() -> None:
    """Workers fork from this single-threaded process, which imports the libraries only once."""
    if sys.platform != "linux":
        return
    from multiprocessing import forkserver

    # The child of a joblib worker inherits the start method "loky", which joblib registers.
    forkserver.set_forkserver_preload([*TRAINING_MODULES, *{"joblib"} & sys.modules.keys()])
    handlers = {n: signal.signal(n, signal.SIG_IGN) for n in (signal.SIGINT, signal.SIGTERM)}
    forkserver.ensure_running()  # it inherits SIG_IGN for both, and exits with this process
    for number, handler in handlers.items():
        signal.signal(number, handler)


def _begin_run(
    worker: Executor, identity: str, job: Job, tracker: Tracker, parent_id: str
) -> _RunningJob:
    tags: dict[str, str] = {Tag.PARENT: parent_id, Tag.JOB: identity}
    metadata = job.build_metadata(tracker.store.experiment, tags)
    task = _RunningJob(worker, metadata, RunDirectory.create())
    tracker.submit(runs.begin_run, metadata, task.directory)
    return task


def _poll_jobs(running: Mapping[Future[bool], _RunningJob]) -> set[Future[bool]]:
    """The futures that complete within 0.2 s. A received signal is forwarded to the workers."""
    if interrupts.get_received_signal():
        for task in running.values():
            if isinstance(task.worker, WorkerProcess):
                task.worker.send_signal(signal.SIGTERM)
    return wait(running, timeout=0.2, return_when=FIRST_COMPLETED).done


def _record_worker_error(task: _RunningJob, error: BaseException | None) -> None:
    if isinstance(error, BrokenExecutor):
        reason = "Its worker process died; it may have run out of memory."
        task.directory.write(task.metadata.mark_ended("FAILED", reason))
    elif error:
        task.directory.write(task.metadata.mark_ended("FAILED", redact(repr(error))))


def _recycle_worker(worker: Executor, future: Future[bool]) -> Executor:
    """The worker for the next job. Each is a pool of its own, so a crash fails only one job."""
    is_unusable = future.exception() or future.result()
    if is_unusable and isinstance(worker, WorkerProcess) and not interrupts.get_received_signal():
        worker.shutdown()
        return _create_worker()
    return worker


def _run_job(progress: Progress, job: Job, metadata: RunMetadata, directory: RunDirectory) -> bool:
    """Returns whether this process has received a signal."""
    execute_job(job, metadata, directory, _table_cache, progress)
    return bool(interrupts.get_received_signal())


def _create_worker() -> WorkerProcess:
    return WorkerProcess("forkserver" if sys.platform == "linux" else "spawn", _initialize_worker)


def _initialize_worker() -> None:
    gc.freeze()
    faulthandler.enable()  # the parent learns only that the process died
    interrupts.install_handlers(deferred=True)
