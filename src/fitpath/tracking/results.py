"""Reads runs back, for leaderboards, lessons and figures."""

import csv
import json
import re
import shutil
from collections.abc import Iterable, Sequence
from itertools import count, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from fitpath.inference.errors import InputError
from fitpath.report.page import REPORT_FILE
from fitpath.tracking.filesystem import report_write_errors
from fitpath.tracking.record import CHARTS_FILE, SUMMARY_FILE, Tag
from fitpath.tracking.relocation import get_local_path
from fitpath.tracking.runs import find_run, render_figures, search_runs
from fitpath.tracking.store import TrackingStore

if TYPE_CHECKING:
    from mlflow.entities import Run

    from fitpath.report.leaderboard import Leaderboard, RunSummary

_LEADERBOARD_FILE = "leaderboard.csv"


def is_fitted(run: Run) -> bool:
    """Whether `run` is a finished fit, and so neither a sweep's parent nor another tool's run."""
    return run.info.status == "FINISHED" and Tag.METRIC in run.data.tags


def find_children(store: TrackingStore, parent: Run) -> list[Run]:
    """The child runs of `parent`, the newest first."""
    query = f"tags.`{Tag.PARENT}` = '{parent.info.run_id}'"
    return list(search_runs(store, [parent.info.experiment_id], query))


def find_named_run(store: TrackingStore, name: str) -> Run | None:
    """The active run whose id is `name`, or None."""
    return find_run(store, name) if re.fullmatch(r"[0-9a-f]{32}", name) else None


def find_fitted_runs(
    store: TrackingStore, names: Sequence[str], include_unranked: bool = False
) -> list[Run]:
    """The finished fits that `names` denote: ids of runs or sweeps, or names of experiments.

    A sweep denotes the runs of its leaderboard, or with `include_unranked` all of its children.
    """
    runs = {
        run.info.run_id: run
        for name in names
        for run in _expand_name(store, name, include_unranked)
    }
    if fitted_runs := [run for run in runs.values() if is_fitted(run)]:
        return fitted_runs
    for name in names:
        if name in runs and (original_id := runs[name].data.tags.get(Tag.EVALUATED_RUN)):
            raise InputError(f"Run {name} is an evaluation. Its model is that of {original_id}.")
    statuses = sorted({run.info.status for run in runs.values()} - {"FINISHED"})
    detail = f", only {' and '.join(statuses)} ones" if statuses else ""
    raise InputError(f"{', '.join(names)} has no finished runs{detail}.")


def find_fitted_run_ids(store: TrackingStore, names: Sequence[str]) -> list[str]:
    """The ids of all finished fits under `names`, ranked or not."""
    return [run.info.run_id for run in find_fitted_runs(store, names, include_unranked=True)]


def summarize_run(run: Run, command_time: int = 0) -> RunSummary:
    """What leaderboards and lessons need of a fitted `run`, whose command ran at `command_time`."""
    from fitpath.report.leaderboard import RunSummary

    tags = run.data.tags
    chunks = takewhile(bool, (tags.get(f"{Tag.SCORES}.{index}", "") for index in count()))
    fold_scores, baseline_scores = json.loads("".join(chunks))
    return RunSummary(
        run_id=run.info.run_id,
        name=run.info.run_name,
        params=run.data.params,
        metrics={key: value for key, value in run.data.metrics.items() if "/" not in key},
        metric=tags[Tag.METRIC],
        fold_scores=tuple(fold_scores),
        baseline_scores=tuple(baseline_scores),
        split_digest=tags[Tag.SPLIT],
        status=tags[Tag.STATUS],
        command_time=command_time,
        target=tags.get(Tag.TARGET) or run.data.params.get("data.target", ""),
    )


def build_leaderboards(runs: Sequence[Run]) -> list[Leaderboard]:
    """Ranks fitted `runs`. Of runs with equal scores, that of the later command comes first."""
    from fitpath.report.leaderboard import rank_runs

    def get_command_id(run: Run) -> str:
        return str(run.data.tags.get(Tag.PARENT, run.info.run_id))

    # A sweep's jobs share one time, so that the order in which they ran decides nothing.
    oldest_first = sorted(runs, key=lambda run: run.info.start_time)
    command_times = {get_command_id(run): run.info.start_time for run in oldest_first}
    return rank_runs([summarize_run(run, command_times[get_command_id(run)]) for run in runs])


def get_best_runs(leaderboards: Iterable[Leaderboard]) -> list[RunSummary]:
    """The best run of each leaderboard that has one."""
    return [leaderboard.best for leaderboard in leaderboards if leaderboard.best]


def compare_runs(store: TrackingStore, names: Sequence[str], output_directory: Path) -> str:
    """Writes the comparison of the runs that `names` denote, and returns it as text."""
    return write_leaderboards(build_leaderboards(find_fitted_runs(store, names)), output_directory)


def write_leaderboards(
    leaderboards: list[Leaderboard], output_directory: Path, best_report: str = ""
) -> str:
    """Writes the report, its table and its figures, and returns the leaderboards as text."""
    from fitpath.report.comparison import write_comparison

    with report_write_errors(output_directory, "the output directory"):
        write_comparison(leaderboards, output_directory, best_report)
    return "\n\n".join(leaderboard.format_text() for leaderboard in leaderboards)


def log_figures(store: TrackingStore, run_id: str, output_directory: Path | None = None) -> str:
    """Renders and logs a run's figures and its report with them, and returns the report's HTML.

    With `output_directory`, leaves both there too.
    """
    run = store.client.get_run(run_id)
    with TemporaryDirectory(prefix="fitpath-") as temporary_directory:
        artifacts = Path(temporary_directory)
        for name in (
            CHARTS_FILE,
            REPORT_FILE if _has_artifact(store, run, REPORT_FILE) else SUMMARY_FILE,
        ):
            store.download(_get_artifact_location(run, name), artifacts)
        render_figures(artifacts, artifacts / "figures", run.info.run_name)
        store.client.log_artifacts(run_id, str(artifacts / "figures"), "figures")
        store.client.log_artifact(run_id, str(artifacts / REPORT_FILE))
        if output_directory:
            with report_write_errors(output_directory, "the output directory"):
                shutil.copytree(artifacts / "figures", output_directory, dirs_exist_ok=True)
                shutil.copy(artifacts / REPORT_FILE, output_directory)
        return (artifacts / REPORT_FILE).read_text(encoding="utf-8")


def log_lesson(
    store: TrackingStore, lesson: str, run_ids: Sequence[str], target_run_id: str
) -> str:
    """Logs a preset's table and figure to `target_run_id`, and returns the text to print."""
    from fitpath.report.charts import Charts
    from fitpath.report.lessons import write_lesson

    with TemporaryDirectory(prefix="fitpath-") as temporary_directory:
        runs = []
        for run in map(store.client.get_run, run_ids):
            location = _get_artifact_location(run, CHARTS_FILE)
            charts = Charts.load(store.download(location, Path(temporary_directory)))
            runs.append((summarize_run(run), charts))
        (directory := Path(temporary_directory, "lesson")).mkdir()
        text = write_lesson(lesson, runs, directory)
        store.client.log_artifacts(target_run_id, str(directory))
    return text


def read_artifact(store: TrackingStore, run_id: str, name: str) -> str:
    """The text of the run's artifact `name`."""
    location = _get_artifact_location(store.client.get_run(run_id), name)
    with TemporaryDirectory(prefix="fitpath-") as directory:
        return store.download(location, Path(directory)).read_text(encoding="utf-8")


def find_local_artifact(store: TrackingStore, run_id: str, name: str) -> Path | None:
    """The path of the run's artifact `name`, or None if it is not on this machine."""
    location = _get_artifact_location(store.client.get_run(run_id), name)
    path = get_local_path(store.resolve_location(location))
    return path if path and path.exists() else None


def _get_artifact_location(run: Run, name: str) -> str:
    return f"{run.info.artifact_uri}/{name}"


def _expand_name(store: TrackingStore, name: str, include_unranked: bool) -> list[Run]:
    if (run := find_named_run(store, name)) is None:
        experiment_id = store.find_experiment(name)
        return list(search_runs(store, [experiment_id], "attributes.status = 'FINISHED'"))
    if Tag.SWEEP not in run.data.tags:
        return [run]
    children = find_children(store, run)
    if include_unranked or not _has_artifact(store, run, _LEADERBOARD_FILE):
        return children
    # A resumed sweep ranks the jobs of its latest command, which may be fewer than its children.
    rows = csv.DictReader(read_artifact(store, name, _LEADERBOARD_FILE).splitlines(keepends=True))
    ranked_ids = {row["run_id"] for row in rows}
    return [child for child in children if child.info.run_id in ranked_ids]


def _has_artifact(store: TrackingStore, run: Run, name: str) -> bool:
    from mlflow.artifacts import list_artifacts

    location = store.resolve_location(run.info.artifact_uri)
    artifacts = list_artifacts(location, tracking_uri=store.mlflow_uri)
    return any(Path(artifact.path).name == name for artifact in artifacts)
