"""One tracked run, for the command and for notebooks."""

import os
import shlex
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fitpath.config.arguments import format_value
from fitpath.config.sources import ConfigSources
from fitpath.inference.errors import InputError
from fitpath.jobs import interrupts
from fitpath.jobs.execute import TRAINING_MODULES, run_tracked_job
from fitpath.jobs.plan import ExecutionPlan, build_plan
from fitpath.processes import set_environment
from fitpath.progress import Progress, ignore_progress
from fitpath.tracking import runs
from fitpath.tracking.results import log_lesson
from fitpath.tracking.store import TrackingStore
from fitpath.tracking.tracker import Tracker, preload_modules

if TYPE_CHECKING:
    import pandas as pd

    from fitpath.experiment.result import Result


class TrackedRun(NamedTuple):
    """A run's Result, and its id in the MLflow store."""

    result: Result
    run_id: str


def run(
    overrides: str | Iterable[str] | Mapping[str, Any] = (),
    data: pd.DataFrame | None = None,
    config_dir: str | os.PathLike[str] | None = None,
) -> TrackedRun:
    """Does what `fitpath train` does, and returns the Result and the id of its MLflow run.

        result, run_id = fitpath.run("model=lasso model.degree=3")
        result, run_id = fitpath.run({"model": "lasso", "data.target": "price"}, data=houses)

    `overrides` are the command's, as one string or a list; or a mapping of keys to Python values,
    whose strings are never parsed or interpolated. `data` replaces the file of `data=table`.
    `config_dir` is the directory of your own configs (default: conf). Bad input raises InputError.
    """
    if isinstance(overrides, str):
        overrides = shlex.split(overrides)
    elif isinstance(overrides, Mapping):
        overrides = [f"{key}={format_value(value)}" for key, value in overrides.items()]
    arguments = [*overrides] if data is None else ["data=table", *overrides]
    sources = ConfigSources.find(user_directory=Path(config_dir) if config_dir else None)
    plan = build_plan(arguments, sources, multirun=False, frame=data)
    if plan.is_sweep:
        raise InputError("run() makes one run. Start a sweep with the command: fitpath train -m.")
    for message in plan.warnings:
        warnings.warn(message, stacklevel=2)
    with set_environment(plan.environment):
        tracker = Tracker.open(TrackingStore.resolve(plan.tracking.uri, plan.tracking.experiment))
        return run_single_job(plan, tracker)[0]


def run_single_job(
    plan: ExecutionPlan, tracker: Tracker, progress: Progress = ignore_progress
) -> tuple[TrackedRun, str]:
    """Returns the run, and the text of its lesson if any. A failure is logged, then raised."""
    connection = tracker.submit(runs.connect)
    with interrupts.defer_signals():
        preload_modules(*TRAINING_MODULES)
    connection.result()  # a store that cannot be written is reported before a long fit
    outcome, run_id = run_tracked_job(plan.jobs[0], tracker, progress)
    if outcome.result is None:
        raise outcome.error or AssertionError
    lesson = tracker.call(log_lesson, plan.lesson, [run_id], run_id) if plan.lesson else ""
    return TrackedRun(outcome.result, run_id), lesson
