"""Runs a sweep through a Hydra launcher or sweeper plugin. Each job writes to the store itself."""

import math
import os
import site
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from omegaconf import DictConfig, OmegaConf

from fitpath.config.arguments import format_value
from fitpath.config.compose import resolve_config
from fitpath.config.hydra_main import run_hydra_main
from fitpath.config.overrides import format_label
from fitpath.inference.errors import InputError
from fitpath.jobs.job import Job
from fitpath.jobs.plan import EnginePlan
from fitpath.processes import set_environment
from fitpath.sweeps.local import run_isolated_job
from fitpath.tracking.filesystem import check_writable
from fitpath.tracking.parent import get_job_loss
from fitpath.tracking.store import TrackingStore
from fitpath.tracking.tracker import Tracker, disable_logging


@dataclass(frozen=True)
class HydraTask:
    """The function that Hydra calls for each job. It is pickled to the workers."""

    engine: EnginePlan
    store: TrackingStore
    parent_id: str
    jobs: list[tuple[str, Job]]  # with their identities; a search has one, as a template
    start_time: int  # of the command, in milliseconds since the epoch
    environment: dict[str, str]  # variables that the engine's processes have other values for

    def __call__(self, config: DictConfig) -> float:
        """The validation score, with the sign that suits the sweeper's direction."""
        disable_logging()
        os.environ.update(self.environment)
        is_search = bool(self.engine.searched_keys)
        identity, job = self._build_trial(config) if is_search else self.jobs[config.job]
        tracker = Tracker(self.store, working_directory=job.working_directory)
        # A sweeper may propose a point again, and a scheduler may restart a job.
        since = self.start_time if is_search else None
        if (loss := tracker.call(get_job_loss, self.parent_id, identity, since)) is None:
            run_isolated_job(identity, job, tracker, self.parent_id)
            loss = tracker.call(get_job_loss, self.parent_id, identity, since)
        if loss is None:
            loss = math.inf  # a failure is the worst result, and does not stop the search
        return -loss if self.engine.maximize else loss

    def _build_trial(self, config: DictConfig) -> tuple[str, Job]:
        _, template = self.jobs[0]
        labels = {}
        for key in self.engine.searched_keys:
            value = OmegaConf.select(config, key.replace("/", "."))
            if isinstance(value, DictConfig):
                value = value.get("name") or value.get("_target_")
            labels[key] = format_label(value)
        job = Job.from_config(
            resolve_config(config), template.import_path, template.working_directory, labels
        )
        return job.compute_identity(job.compute_data_digest({})), job


def dispatch_jobs(
    engine: EnginePlan, jobs: Mapping[str, Job], store: TrackingStore, parent_id: str
) -> None:
    """Runs `jobs`, keyed by identity, as children of `parent_id`, and waits for them."""
    environment = {"HOME": str(Path.home())} if engine.starts_ray else {}
    start_time = int(time.time() * 1000)
    task = HydraTask(engine, store, parent_id, list(jobs.items()), start_time, environment)
    directory = engine.output_directory
    arguments = [*engine.overrides, f"hydra.sweep.dir={format_value(directory)}"]
    if not engine.searched_keys:  # a grid's jobs are already composed
        arguments.append(f"+job=range({len(jobs)})")
    # Private, because submitit passes the task, and so any credentials, through files.
    check_writable(directory, "the directory hydra.sweep.dir")
    directory.mkdir(0o700, parents=True, exist_ok=True)
    try:
        with _isolate_ray() if engine.starts_ray else nullcontext():
            run_hydra_main(engine.sources, [*arguments, "--multirun"], task)
    except KeyboardInterrupt:
        if engine.launcher == "submitit_slurm":
            _cancel_slurm_jobs(directory, start_time)
        raise
    except InputError:
        raise
    except Exception as error:  # the engine's own, such as for a job that Slurm has cancelled
        raise InputError(
            f"The engine stopped. {type(error).__name__}: {str(error).strip()}\n"
            "Run the sweep again to resume it."
        ) from None
    else:
        for file in directory.glob(".submitit/*/*.pkl"):  # no queued job needs its task any more
            file.unlink()
    finally:
        _remove_empty_outputs(directory)


@contextmanager
def _isolate_ray() -> Iterator[None]:
    """Gives the processes of a new Ray instance a temporary home directory.

    Ray queries the cloud providers' metadata addresses unless ~/ray_bootstrap_config.yaml exists,
    and it writes a token to ~/.ray. No setting of Ray's turns the queries off.
    """
    import ray

    user_base = site.getuserbase()  # where `pip install --user` puts packages
    with (
        TemporaryDirectory(prefix="fitpath-") as home,
        set_environment({"HOME": home, "PYTHONUSERBASE": user_base}),
    ):
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        try:
            yield
        finally:
            ray.shutdown()


def _cancel_slurm_jobs(directory: Path, start_time: int) -> None:
    """Left to run, they would duplicate the jobs of the resumed sweep."""
    # Another sweep may have used the same hydra.sweep.dir. File times can lag the clock.
    files = [
        file
        for file in directory.glob(".submitit/*/*_submitted.pkl")
        if file.stat().st_mtime >= start_time / 1000 - 1
    ]
    if array_ids := sorted({file.name.partition("_")[0] for file in files}):
        with suppress(OSError, subprocess.CalledProcessError):
            subprocess.run(["scancel", *array_ids], check=True)
            for file in files:
                file.unlink()


def _remove_empty_outputs(directory: Path) -> None:
    """Keeps only what a launcher or sweeper has reported, such as Slurm's logs."""
    (directory / "multirun.yaml").unlink(missing_ok=True)
    for path in (*directory.glob("*"), directory, *directory.parents[:2]):
        if path != Path.cwd():
            with suppress(OSError):  # it is not empty
                path.rmdir()
