"""Runs a job and writes its run directory, however the job ends."""

import traceback
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fitpath.inference.errors import InputError
from fitpath.jobs import interrupts
from fitpath.jobs.digests import compute_digest
from fitpath.jobs.job import Job
from fitpath.progress import Progress
from fitpath.settings import Settings, TableSettings
from fitpath.tracking import runs
from fitpath.tracking.live import CurveRecorder
from fitpath.tracking.record import RunDirectory, RunMetadata, Tag
from fitpath.tracking.secrets import redact
from fitpath.tracking.tracker import Tracker, preload_modules

if TYPE_CHECKING:
    from fitpath.experiment.result import Result
    from fitpath.reading.table import Table

TRAINING_MODULES = ("fitpath.experiment.run", "fitpath.tracking.contents")
RENDERING_MODULE = "fitpath.report.render"


class TableCache:
    """Keeps the most recent table, which a sweep's next job usually needs again."""

    def __init__(self) -> None:
        self._tables: dict[str, Table] = {}

    def load_table(self, job: Job, settings: Settings, progress: Progress) -> Table:
        """The table of `job`, whose `settings` are already built."""
        from fitpath.experiment.run import load_run_table

        validation = settings.validation
        data = job.absolute_config["data"]
        key = compute_digest([data, job.create_trainer().task, validation.name, validation.column])
        if key not in self._tables:
            self._tables.clear()
            self._tables[key] = load_run_table(settings, progress)
        return self._tables[key]


@dataclass(frozen=True)
class JobOutcome:
    """A job's result, or the exception that ended it."""

    result: Result | None = None
    error: BaseException | None = None


def execute_job(
    job: Job, metadata: RunMetadata, directory: RunDirectory, cache: TableCache, progress: Progress
) -> JobOutcome:
    """Writes a FINISHED, FAILED or KILLED run to `directory`. The job's exception is not raised."""
    recorder = CurveRecorder(directory)

    def report_progress(stage: str, done: int, total: int) -> None:
        interrupts.raise_if_interrupted()  # Numba can swallow the first KeyboardInterrupt
        progress(stage, done, total)

    config_text = job.format_yaml(metadata.experiment)
    (directory.artifacts / "config.yaml").write_text(config_text, encoding="utf-8")
    try:
        preload_modules(*TRAINING_MODULES)  # an exception within these can abort the interpreter
        with interrupts.defer_signals(False):
            from fitpath.experiment.run import run_experiment
            from fitpath.tracking.contents import write_result

            settings = job.build_settings()
            table = cache.load_table(job, settings, report_progress)
            data_digest = table.digest if isinstance(settings.data, TableSettings) else ""
            metadata = _update_identity(metadata, job, data_digest)
            with recorder:
                result = run_experiment(settings, table, report_progress, recorder.record_curve)
            directory.write(write_result(result, metadata, directory))
        return JobOutcome(result)
    except (Exception, KeyboardInterrupt, SystemExit) as error:
        metadata = replace(metadata, series=recorder.build_series())
        if isinstance(error, KeyboardInterrupt) or interrupts.get_received_signal():
            directory.write(metadata.mark_ended("KILLED", "It was interrupted."))
        elif isinstance(error, InputError):
            directory.write(metadata.mark_ended("FAILED", redact(str(error))))
        else:
            trace = redact("".join(traceback.format_exception(error)))
            (directory.artifacts / "traceback.txt").write_text(trace, encoding="utf-8")
            reason = redact(f"{type(error).__name__}: {error}")
            directory.write(metadata.mark_ended("FAILED", reason))
        return JobOutcome(error=error)


def run_tracked_job(job: Job, tracker: Tracker, progress: Progress) -> tuple[JobOutcome, str]:
    """Runs and logs one job in this process. Returns its outcome and its run's id."""
    with interrupts.defer_signals():
        metadata = job.build_metadata(tracker.store.experiment, {})
        directory = RunDirectory.create()
        # Not awaited: if it fails, the upload retries it and reports the error.
        tracker.submit(runs.begin_run, metadata, directory)
        tracker.executor.submit(preload_modules, RENDERING_MODULE)
        outcome = execute_job(job, metadata, directory, TableCache(), progress)
        upload = tracker.submit_upload(directory, figures=True)
        return outcome, tracker.confirm_upload(directory, upload)


def _update_identity(metadata: RunMetadata, job: Job, data_digest: str) -> RunMetadata:
    """The file may have changed since planning, and a worker may have other library versions."""
    planned = metadata.tags.get(Tag.JOB)
    if planned is None or (actual := job.compute_identity(data_digest)) == planned:
        return metadata
    return replace(metadata, tags=metadata.tags | {Tag.JOB: actual, Tag.PLANNED_JOB: planned})
