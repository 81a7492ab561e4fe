"""What a command will run, composed and validated before any job starts."""

import itertools
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hydra.types import RunMode
from omegaconf import DictConfig

from fitpath.config.compose import Composer, GridPoint, open_composer, resolve_config
from fitpath.config.hydra_settings import find_ignored_hydra_keys
from fitpath.config.overrides import Overrides, count_values, get_first_point, select_sweeps
from fitpath.config.schema import SweepSettings, TrackingSettings, build_settings, validate_section
from fitpath.config.sources import ConfigSources
from fitpath.inference.errors import InputError
from fitpath.jobs import interrupts
from fitpath.jobs.job import Job
from fitpath.jobs.naming import label_changed_params
from fitpath.processes import set_environment
from fitpath.settings import TableSettings
from fitpath.settings.defaults import PACKAGED_CONFIG_DIRECTORY


@dataclass(frozen=True)
class EnginePlan:
    """The arguments for a Hydra launcher or sweeper plugin, which `hydra.main` must drive."""

    sources: ConfigSources
    overrides: list[str]
    searched_keys: list[str]  # those whose values the sweeper proposes; none for a grid
    maximize: bool
    output_directory: Path
    launcher: str  # the choice of hydra/launcher
    starts_ray: bool


@dataclass(frozen=True)
class ExecutionPlan:
    """A command's jobs, and the settings that they share."""

    jobs: list[Job]
    is_sweep: bool
    sweep_expressions: dict[str, str]  # by swept key, such as range(1,9)
    tracking: TrackingSettings
    sweep: SweepSettings
    lesson: str | None
    engine: EnginePlan | None
    environment: dict[str, str]  # hydra.job.env_set
    warnings: list[str]


def build_plan(
    arguments: Sequence[str], sources: ConfigSources, multirun: bool, frame: Any = None
) -> ExecutionPlan:
    """Composes and validates the jobs for the overrides in `arguments`, or raises InputError.

    `multirun` is the flag -m. `frame` is a pandas data frame that replaces `data.path`.
    """
    with open_composer(sources, arguments, multirun) as composer:
        overrides = composer.parse_overrides(arguments)
        hydra = composer.compose(overrides).hydra
        is_sweep = multirun or hydra.mode == RunMode.MULTIRUN
        complete = composer.add_preset_sweeps(overrides) if is_sweep else overrides
        expressions = {key: o.get_value_string() for key, o in select_sweeps(complete).items()}
        if expressions and not is_sweep:
            example = " ".join(f"{key}={values}" for key, values in expressions.items())
            raise InputError(
                f"{example} is a sweep: add -m to run each value. "
                "To choose among values in one run, write a list, as in model.lam=[0.1,1]."
            )
        is_search = is_sweep and hydra.runtime.choices["hydra/sweeper"] != "basic"
        uses_engine = is_search or (is_sweep and hydra.runtime.choices["hydra/launcher"] != "basic")
        # Set early, for ${oc.env:...} and for the libraries that a user's class imports.
        environment = resolve_config(hydra.job.env_set)
        with set_environment(environment):
            is_grid = is_sweep and not is_search
            points = _expand_grid(composer, overrides) if is_grid else []
            points = points or [composer.compose_point(complete)]
            is_model_default = hydra.runtime.choices.get("model") == "ridge" and not (
                {"model", "experiment", "model.objective"} & set(overrides)
                or {"data", "data.path", "data.target"} & set(expressions)
            )
            if is_model_default and _needs_classifier(points[0], composer.sources, frame):
                return build_plan([*arguments, "model=logistic"], sources, multirun, frame)
            jobs = _build_jobs(points, composer.sources, frame)
        engine = _build_engine_plan(composer, overrides, is_search) if uses_engine else None
        hydra_nodes = [config.hydra for config in composer.composed_configs.values()]
        ignored_keys = find_ignored_hydra_keys(
            hydra_nodes, composer.compose_default_hydra_node(), is_sweep, uses_engine
        )
    if is_search and jobs[0].config["validation"]["name"] == "none":
        raise InputError("A search follows the validation score, so it cannot use validation=none.")
    if any(point.environment != environment for point in points):
        raise InputError("A sweep cannot vary hydra.job.env_set.")
    if engine and engine.starts_ray:  # on any system, this keeps a new instance on loopback
        environment = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"} | environment
    if not is_sweep:
        jobs = [replace(jobs[0], labels=label_changed_params(jobs[0].params))]
    lessons = {point.config.get("lesson") for point in points}
    return ExecutionPlan(
        jobs=jobs,
        is_sweep=is_sweep,
        sweep_expressions=expressions,
        tracking=_build_shared_settings("tracking", points),
        sweep=_build_shared_settings("sweep", points),
        lesson=lessons.pop() if len(lessons) == 1 else None,
        engine=engine,
        environment=environment,
        warnings=[
            f"{key} has no effect on this command, which writes only to the tracking store."
            for key in ignored_keys
        ],
    )


def _expand_grid(composer: Composer, overrides: Overrides) -> list[GridPoint]:
    complete = composer.add_preset_sweeps(overrides)
    sweeps = select_sweeps(complete).values()
    for override in sweeps:
        if override.is_hydra_override() or not override.is_discrete_sweep():
            raise InputError(
                f"Cannot sweep over {override.input_line}. A grid takes lists and ranges of "
                "fitpath's keys; interval() needs hydra/sweeper=optuna."
            )
    max_jobs = _build_shared_settings("sweep", [composer.compose_point(complete)]).max_jobs
    job_count = math.prod(map(count_values, sweeps))
    if job_count <= max_jobs:
        # A later choice of a group can add the sweeps of its own preset.
        points = list(itertools.islice(composer.iter_grid(overrides), max_jobs + 1))
        if (job_count := len(points)) <= max_jobs:
            return points
    raise InputError(
        f"The sweep has at least {job_count:,} jobs, and sweep.max_jobs={max_jobs}. Sweep fewer "
        "values, search them with engine=optuna, or raise sweep.max_jobs."
    )


def _needs_classifier(point: GridPoint, sources: ConfigSources, frame: Any) -> bool:
    """Whether the default model, which regresses, cannot fit this point's target."""
    job = Job.from_config(point.config, sources.import_path, Path.cwd(), {}, frame)
    data = job.build_settings().data
    # A user's source may be slow or have side effects, so it is not read an extra time.
    if (
        data.task != "auto"
        or not isinstance(data, TableSettings)
        or "_target_" in job.config["data"]
    ):
        return data.task == "classification"
    with interrupts.defer_signals():  # an exception within an import can abort Python
        from fitpath.reading.load import has_text_target
    with suppress(InputError):  # the job reports it
        return has_text_target(data)
    return False


def _build_jobs(points: list[GridPoint], sources: ConfigSources, frame: Any) -> list[Job]:
    if "data" not in points[0].config:
        raise InputError(
            f"'{sources.primary}' has no data section. Start from a copy of "
            f"'{PACKAGED_CONFIG_DIRECTORY / 'config.yaml'}', or name another --config-dir."
        )
    import_path, directory = sources.import_path, Path.cwd()
    jobs = [
        Job.from_config(point.config, import_path, directory, point.swept_labels, frame)
        for point in points
    ]
    for job in jobs:
        job.build_sections()  # a value out of range stops the whole sweep
    # An invalid combination of valid values fails as a job, unless no combination is valid.
    errors = []
    for job in jobs:
        try:
            job.validate()
            return jobs
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _build_shared_settings(section: str, points: list[GridPoint]) -> Any:
    node = points[0].config.get(section, {})
    if any(point.config.get(section, {}) != node for point in points):
        raise InputError(f"A sweep cannot vary the keys of {section}.")
    return build_settings(section, validate_section(section, node))


def _build_engine_plan(composer: Composer, overrides: Overrides, is_search: bool) -> EnginePlan:
    hydra: DictConfig = composer.compose(overrides).hydra
    complete = composer.add_preset_sweeps(overrides)
    searched_keys = list(select_sweeps(complete)) if is_search else []
    if is_search and not searched_keys:
        raise InputError("Give the sweeper a key to search, as in 'model.lam=interval(0.01,10)'.")
    # Hydra writes its overrides to disk, so it gets only those that it needs.
    if is_search:
        lines = [str(item.input_line) for key, item in overrides.items() if key != "tracking.uri"]
    else:
        required = {
            key: override
            for key, override in complete.items()
            if override.is_hydra_override() or composer.is_group(key)
        }
        lines = [*get_first_point(required), "++hydra.sweeper.params=null"]
    launcher = hydra.runtime.choices["hydra/launcher"]
    starts_ray = launcher == "ray" and hydra.launcher.ray.init.address == "local"
    if (
        launcher == "ray"
        and not starts_ray
        and "object_store_memory" not in hydra.launcher.ray.init
    ):
        # The plugin would set a default, which ray.init refuses for a running cluster.
        lines.append("+hydra.launcher.ray.init.object_store_memory=null")
    return EnginePlan(
        sources=composer.sources,
        overrides=lines,
        searched_keys=searched_keys,
        maximize=str(hydra.sweeper.get("direction", "")).endswith("maximize"),
        output_directory=Path(hydra.sweep.dir).absolute(),
        launcher=launcher,
        starts_ray=starts_ray,
    )
