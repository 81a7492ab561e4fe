"""A sweep from start to end: its distinct jobs, their parent run, and the leaderboard."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from omegaconf import OmegaConf

from fitpath.config.interpolation import escape_interpolations
from fitpath.config.schema import flatten_config
from fitpath.jobs import interrupts
from fitpath.jobs.digests import compute_digest
from fitpath.jobs.execute import RENDERING_MODULE
from fitpath.jobs.job import PATH_KEYS, Job
from fitpath.jobs.naming import format_run_name, label_changed_params
from fitpath.jobs.plan import ExecutionPlan
from fitpath.jobs.redaction import redact_config
from fitpath.progress import Progress
from fitpath.report.text import format_count
from fitpath.sweeps.local import preload_workers, run_local_jobs
from fitpath.tracking import runs
from fitpath.tracking.parent import (
    ParentRun,
    SweepSummary,
    close_parent,
    open_parent,
    summarize_sweep,
)
from fitpath.tracking.record import RunMetadata, Tag, get_owner_tags
from fitpath.tracking.secrets import redact
from fitpath.tracking.tracker import Tracker, preload_modules


@dataclass(frozen=True)
class SweepResult:
    """The parent run's id, with the leaderboard and the failures of its jobs."""

    parent_id: str
    summary: SweepSummary


def run_sweep(
    plan: ExecutionPlan, tracker: Tracker, progress: Progress, print_line: Callable[[str], None]
) -> SweepResult:
    """Runs the jobs of `plan` that no earlier command has finished, and ranks all of them."""
    connection = tracker.submit(runs.connect)
    data_digests: dict[str, str] = {}
    jobs: dict[str, Job] = {}
    for job in plan.jobs:
        jobs.setdefault(job.compute_identity(job.compute_data_digest(data_digests)), job)
    worker_count = (os.process_cpu_count() or 1) if plan.sweep.n_jobs == -1 else plan.sweep.n_jobs
    is_search = plan.engine is not None and bool(plan.engine.searched_keys)
    with interrupts.defer_signals():
        if not plan.engine:
            preload_workers(worker_count, plan.environment)
        metadata, config_text = _describe_parent(
            plan, tracker.store.experiment, sorted(set(data_digests.values()))
        )
        connection.result()
        parent = tracker.call(open_parent, metadata, config_text, plan.sweep.force)
        tracker.executor.submit(preload_modules, RENDERING_MODULE)
        finished = frozenset() if is_search else parent.finished_jobs
        remaining = {identity: job for identity, job in jobs.items() if identity not in finished}
        try:
            for line in _format_start(plan, parent, is_search, len(jobs), len(remaining)):
                print_line(line)
            if remaining and plan.engine:
                from fitpath.sweeps.dispatch import dispatch_jobs

                with interrupts.defer_signals(False):
                    dispatch_jobs(plan.engine, remaining, tracker.store, parent.run_id)
            elif remaining:
                run_local_jobs(remaining, tracker, parent.run_id, worker_count, progress)
            interrupts.raise_if_interrupted()
            ranked_jobs = None if is_search else list(jobs)
            summary = tracker.call(summarize_sweep, parent.run_id, ranked_jobs, plan.lesson)
        except BaseException as error:
            status = "KILLED" if interrupts.get_received_signal() else "FAILED"
            tracker.submit(close_parent, parent.run_id, status, redact(str(error))).exception()
            raise
        if summary.failures:
            reason = f"{len(summary.failures)} of its jobs failed."
            tracker.call(close_parent, parent.run_id, "FAILED", reason)
        else:
            tracker.call(close_parent, parent.run_id, "FINISHED")
    return SweepResult(parent.run_id, summary)


def _format_start(
    plan: ExecutionPlan, parent: ParentRun, is_search: bool, job_count: int, remaining_count: int
) -> list[str]:
    lines = []
    state = f"{len(parent.finished_jobs)} already finished"
    if not is_search:
        duplicate_count = len(plan.jobs) - job_count
        removed = f" ({format_count(duplicate_count, 'duplicate')} removed)" * (duplicate_count > 0)
        lines.append(f"Sweep of {format_count(job_count, 'job')}{removed}.")
        state = f"{job_count - remaining_count} already finished, {remaining_count} to run"
    if parent.resumed:
        lines.append(
            f"Resuming sweep {parent.run_id}: {state}. sweep.force=true runs them all again."
        )
    return lines


def _describe_parent(
    plan: ExecutionPlan, experiment: str, data_digests: list[str]
) -> tuple[RunMetadata, str]:
    """The parent run's metadata and the text of its sweep.yaml.

    A sweep's identity has the swept keys but not their values, so a wider grid resumes it too.
    """
    fixed = _find_fixed_values(plan)
    identity = [
        sorted(plan.sweep_expressions),
        {key: value for key, value in fixed.items() if key not in PATH_KEYS},
        data_digests,
        sorted({(job.code_digest, job.compute_library_digest()) for job in plan.jobs}),
    ]
    tags: dict[str, str] = {Tag.SWEEP: compute_digest(identity)}
    used_keys = {key for job in plan.jobs for key in job.params}
    params = {key: value for key, value in fixed.items() if key in used_keys}
    kind = f"sweep of {', '.join(plan.sweep_expressions) or 'one job'}"
    changed = label_changed_params(plan.jobs[0].params)
    labels = {key: label for key, label in changed.items() if params.keys() & {key, f"{key}.name"}}
    name = plan.lesson or format_run_name(params, labels, kind)
    config = {"swept": redact(plan.sweep_expressions), "fixed": fixed}
    metadata = RunMetadata(
        name, experiment, {k: str(value) for k, value in params.items()}, get_owner_tags() | tags
    )
    return metadata, OmegaConf.to_yaml(escape_interpolations(config))


def _find_fixed_values(plan: ExecutionPlan) -> dict[str, Any]:
    """The dotted keys that are not swept, and have the same value in every job."""
    first, *others = (dict(flatten_config(redact_config(job.config))) for job in plan.jobs)
    # A search has only its first point, so a swept group's name does not vary among the jobs.
    swept_keys = {*plan.sweep_expressions, *(f"{key}.name" for key in plan.sweep_expressions)}
    return {
        key: value
        for key, value in first.items()
        if key not in swept_keys and all(other.get(key) == value for other in others)
    }
