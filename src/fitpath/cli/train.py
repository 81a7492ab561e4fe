"""`fitpath train`: one run, or a sweep."""

import os
import sys
from argparse import Namespace
from collections import defaultdict
from pathlib import Path

from fitpath.api import run_single_job
from fitpath.cli.terminal import (
    announce_compilation,
    format_ui_hint,
    get_local_artifact_path,
    get_program_name,
    open_progress_bar,
    read_logged_summary,
)
from fitpath.config.compose import open_composer
from fitpath.config.overrides import get_first_point
from fitpath.config.sources import ConfigSources
from fitpath.inference.errors import InputError
from fitpath.jobs.plan import ExecutionPlan, build_plan
from fitpath.processes import set_environment, update_environment
from fitpath.report.text import format_table
from fitpath.sweeps.sweep import run_sweep
from fitpath.tracking.store import TrackingStore
from fitpath.tracking.tracker import Tracker, format_store_option, start_tracking_process


def run_command(options: Namespace) -> None:
    """Trains, or with `--cfg` or `--info` prints the config."""
    sources, overrides = _find_sources(options)
    if options.cfg or options.info:
        _print_config(options, sources, overrides)
        return
    # Removed, or every worker would write to this one run.
    project_run_id = os.environ.pop("MLFLOW_RUN_ID", "")
    with start_tracking_process() as process:
        plan = build_plan(overrides, sources, options.multirun)
        for message in plan.warnings:
            print(f"Warning: {message}", file=sys.stderr)
        process.submit(update_environment, plan.environment)
        # Not set while printing: the suggested commands will run without these variables.
        with set_environment(plan.environment):
            uri, experiment = plan.tracking.uri, plan.tracking.experiment
            tracker = Tracker.open(TrackingStore.resolve(uri, experiment, project_run_id), process)
        (_train_sweep if plan.is_sweep else _train_single)(plan, tracker)


def _train_single(plan: ExecutionPlan, tracker: Tracker) -> None:
    with set_environment(plan.environment), announce_compilation(), open_progress_bar() as progress:
        (result, run_id), lesson = run_single_job(plan, tracker, progress)
    from fitpath.report.summary import format_summary

    print_output("\n\n".join(filter(None, [format_summary(result), lesson])))
    locations = {"Run id": run_id} | _locate_artifact(plan, tracker, run_id, "Files", "")
    locations["Report"] = get_local_artifact_path(tracker, run_id, "report.html")
    print_locations(locations, tracker)


def _train_sweep(plan: ExecutionPlan, tracker: Tracker) -> None:
    with set_environment(plan.environment), announce_compilation(), open_progress_bar() as progress:
        sweep = run_sweep(plan, tracker, progress, print_output)
    summary = sweep.summary
    if summary.text:
        print_output(f"\n{summary.text}")
    locations = {"Sweep id": sweep.parent_id}
    locations |= _locate_artifact(plan, tracker, sweep.parent_id, "Report", "report.html")
    if (best_id := summary.best_run_id) and not plan.lesson:
        # Its diagnostics, such as that a dated table was shuffled, appear nowhere else here.
        print_output(f"\nThe best run:\n{tracker.call(read_logged_summary, best_id)}")
        store_option = format_store_option(tracker.store)
        locations |= {
            "Best run": best_id,
            "Its files": get_local_artifact_path(tracker, best_id),
            "Draw all": f"{get_program_name()} figures {sweep.parent_id}{store_option}",
        }
    print_locations(locations, tracker)
    if summary.failures:
        raise InputError(_format_failures(summary.failures))


def _format_failures(failures: list[tuple[str, str]]) -> str:
    names_by_reason = defaultdict(list)  # one typo can fail every job
    for name, reason in failures:
        names_by_reason[reason].append(name)
    lines = (f"\n  {'; '.join(names)}: {reason}" for reason, names in names_by_reason.items())
    return f"{len(failures)} of the jobs failed:{''.join(lines)}"


def _locate_artifact(
    plan: ExecutionPlan, tracker: Tracker, run_id: str, label: str, name: str
) -> dict[str, str]:
    """The labelled path of a preset's figure, or else of the artifact called `name`."""
    if plan.lesson and (figure := get_local_artifact_path(tracker, run_id, f"{plan.lesson}.png")):
        return {"Figure": figure}
    return {label: get_local_artifact_path(tracker, run_id, name)}


def print_locations(locations: dict[str, str], tracker: Tracker) -> None:
    """Prints the nonempty `locations` by label, and how to open the store's UI."""
    rows = [(f"{label}:", location) for label, location in locations.items() if location]
    lines = format_table([*rows, ("Open it:", format_ui_hint(tracker))], "<<")
    print_output("\n".join(["", *lines]))


def print_output(text: str) -> None:
    """A closed pipe, as after `| head`, must change neither the runs nor the exit status."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _find_sources(options: Namespace) -> tuple[ConfigSources, list[str]]:
    """A YAML file among the overrides is the primary config, as with `-cp` and `-cn`."""
    name = options.config_name.removesuffix(".yaml")
    primary = options.config_path / f"{name}.yaml" if options.config_path else None
    overrides = []
    for argument in options.overrides:
        if argument.endswith(".yaml") and ("=" not in argument or Path(argument).is_file()):
            primary = Path(argument)
        else:
            overrides.append(argument)
    return ConfigSources.find(primary, options.config_dir, options.conf, name), overrides


def _print_config(options: Namespace, sources: ConfigSources, overrides: list[str]) -> None:
    from fitpath.config.hydra_main import run_hydra_main

    with open_composer(sources, overrides, options.multirun) as composer:
        arguments = get_first_point(composer.parse_overrides(overrides))
    flags = {"--cfg": options.cfg, "--info": options.info, "--package": options.package}
    arguments += [f"{flag}={value}" for flag, value in flags.items() if value]
    run_hydra_main(composer.sources, arguments + ["--resolve"] * options.resolve, print)
