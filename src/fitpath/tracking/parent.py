"""A sweep's parent run: creating or resuming it, and logging the sweep's result to it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from fitpath.settings.validation import get_loss_sign
from fitpath.tracking.record import RunMetadata, Tag, escape_markdown, get_owner_tags
from fitpath.tracking.results import (
    build_leaderboards,
    find_children,
    get_best_runs,
    is_fitted,
    log_figures,
    log_lesson,
    write_leaderboards,
)
from fitpath.tracking.runs import create_run, mark_killed, search_runs
from fitpath.tracking.store import TrackingStore

if TYPE_CHECKING:
    from mlflow.entities import Run

    from fitpath.report.leaderboard import Leaderboard, RunSummary

_MAX_RANKING_LENGTH = 7500  # MLflow truncates a tag at 8,000 characters
_MAX_LISTED_LEADERBOARDS = 4
_MAX_LISTED_RUNS = 10


@dataclass(frozen=True)
class ParentRun:
    """A sweep's parent run, and what an earlier command has done under it."""

    run_id: str
    resumed: bool = False
    finished_jobs: frozenset[str] = frozenset()  # job identities


@dataclass(frozen=True)
class SweepSummary:
    """The text to print, the best run (if there is exactly one), and the jobs that failed."""

    text: str
    best_run_id: str
    failures: list[tuple[str, str]]  # each unfinished job's name and error


def open_parent(store: TrackingStore, metadata: RunMetadata, config: str, force: bool) -> ParentRun:
    """Resumes the latest parent of the same sweep, or creates one, and logs `config` to it.

    A new parent is created with `force`, and while another command is using the latest one.
    """
    query = f"tags.`{Tag.SWEEP}` = '{metadata.tags[Tag.SWEEP]}'"
    run = None if force else next(search_runs(store, [store.open_experiment()], query), None)
    # A RUNNING parent of another host cannot be checked, and its process has most often exited.
    if run is None or (
        run.info.status == "RUNNING" and run.data.tags.get(Tag.HOST) == metadata.tags[Tag.HOST]
    ):
        parent = ParentRun(create_run(store, metadata).info.run_id)
    else:
        parent = _resume_parent(store, run, metadata)
    store.client.log_text(parent.run_id, config, "sweep.yaml")
    return parent


def get_job_loss(
    store: TrackingStore, parent_id: str, identity: str, since: int | None = None
) -> float | None:
    """The validation score of the job `identity` as a loss to minimize; None if it must be run.

    With `since`, in milliseconds, a job that has failed since then has an infinite loss.
    """

    def search_attempts(tag: Tag) -> list[Run]:
        query = f"tags.`{Tag.PARENT}` = '{parent_id}' and tags.`{tag}` = '{identity}'"
        return list(search_runs(store, [store.open_experiment()], query))

    attempts = search_attempts(Tag.JOB)
    if since is not None and not attempts:
        attempts = [run for run in search_attempts(Tag.PLANNED_JOB) if run.info.start_time >= since]
    if run := next(filter(is_fitted, attempts), None):
        metric = run.data.tags[Tag.METRIC]
        score: float = run.data.metrics.get(f"val_{metric}", math.inf)
        return score if math.isinf(score) else get_loss_sign(metric) * score
    failure_times = [run.info.start_time for run in attempts if run.info.status == "FAILED"]
    return math.inf if since is not None and max(failure_times, default=-1) >= since else None


def summarize_sweep(
    store: TrackingStore, parent_id: str, jobs: Sequence[str] | None, lesson: str | None
) -> SweepSummary:
    """Ranks the `jobs`, given by identity, or else all children, and logs the result."""
    parent = store.client.get_run(parent_id)
    # A job's latest attempt represents it, unless an earlier one finished on the planned data.
    attempts = find_children(store, parent)[::-1]
    attempts.sort(key=lambda run: is_fitted(run) and Tag.PLANNED_JOB not in run.data.tags)
    runs_by_job = {
        run.data.tags.get(Tag.PLANNED_JOB, run.data.tags.get(Tag.JOB)): run for run in attempts
    }
    identities = runs_by_job if jobs is None else jobs
    runs = [runs_by_job[identity] for identity in identities if identity in runs_by_job]
    fitted_runs = [run for run in runs if is_fitted(run)]
    failures = [
        (run.info.run_name, run.data.tags.get(Tag.ERROR, "It did not finish."))
        for run in runs
        if not is_fitted(run)
    ]
    if not fitted_runs:
        return SweepSummary("", "", failures)
    unranked_count = sum(map(is_fitted, runs_by_job.values())) - len(fitted_runs)
    text, best_run_id = _log_ranking(store, parent, fitted_runs, unranked_count)
    if lesson and not failures:
        text = log_lesson(store, lesson, [run.info.run_id for run in fitted_runs], parent_id)
    return SweepSummary(text, best_run_id, failures)


def close_parent(store: TrackingStore, parent_id: str, status: str, error: str = "") -> None:
    """Ends the parent with `status` and `error`, and marks its RUNNING children KILLED."""
    query = f"tags.`{Tag.PARENT}` = '{parent_id}' and attributes.status = 'RUNNING'"
    for run in search_runs(store, [store.open_experiment()], query):
        mark_killed(store, run.info.run_id)
    if error:
        store.client.set_tag(parent_id, Tag.ERROR.value, error)
    store.client.set_terminated(parent_id, status)


def _resume_parent(store: TrackingStore, run: Run, metadata: RunMetadata) -> ParentRun:
    from mlflow.entities import RunTag

    client, run_id = store.client, run.info.run_id
    owner_tags = [RunTag(str(key), metadata.tags[key]) for key in get_owner_tags()]
    client.log_batch(run_id, tags=owner_tags, synchronous=True)
    client.update_run(run_id, status="RUNNING")
    if Tag.ERROR in run.data.tags:
        client.delete_tag(run_id, Tag.ERROR.value)
    if store.project_run_id:  # it stays empty, but `mlflow run` fails if it is deleted
        client.update_run(store.project_run_id, name=f"resuming {run.info.run_name}")
        client.set_tag(store.project_run_id, Tag.NOTE.value, f"The jobs are under run {run_id}.")
    finished_children = filter(is_fitted, find_children(store, run))
    finished_jobs = frozenset(child.data.tags[Tag.JOB] for child in finished_children)
    return ParentRun(run_id, resumed=True, finished_jobs=finished_jobs)


def _log_ranking(
    store: TrackingStore, parent: Run, runs: Sequence[Run], unranked_count: int
) -> tuple[str, str]:
    """Returns the leaderboards as text, and the best run's id if there is exactly one."""
    from fitpath.report.text import format_count

    client, parent_id = store.client, parent.info.run_id
    leaderboards = build_leaderboards(runs)
    best_runs = get_best_runs(leaderboards)
    best_report = log_figures(store, best_runs[0].run_id) if len(best_runs) == 1 else ""
    with TemporaryDirectory(prefix="fitpath-") as directory:
        table = write_leaderboards(leaderboards, Path(directory), best_report)
        client.log_artifacts(parent_id, directory)
    scope = f"Ranked: the {format_count(len(runs), 'finished job')} of the sweep's latest command."
    if unranked_count:
        scope += f" Not ranked: {format_count(unranked_count, 'job')} of earlier commands."
    client.set_tag(parent_id, Tag.NOTE.value, _format_description(parent, leaderboards, scope))
    text = f"{scope}\n{table}" if unranked_count else table
    match best_runs:
        case [best]:
            client.set_tag(parent_id, Tag.BEST.value, best.run_id)
            client.log_metric(parent_id, f"best_val_{best.metric}", best.score)
            return text, best.run_id
        case _ if Tag.BEST in parent.data.tags:
            client.delete_tag(parent_id, Tag.BEST.value)  # the winner of an earlier command
    return text, ""


def _format_description(parent: Run, leaderboards: Sequence[Leaderboard], scope: str) -> str:
    """Markdown for the parent's page in the UI: each verdict, then links to the best runs.

    A wide table would push the page's other column off the screen.
    """
    from fitpath.report.text import format_number

    def format_link(text: str, run: RunSummary) -> str:
        page = f"#/experiments/{parent.info.experiment_id}/runs/{run.run_id}"
        return f"[{escape_markdown(text)}]({page}?workflowType=machine_learning)"

    paragraphs = []
    for leaderboard in leaderboards[:_MAX_LISTED_LEADERBOARDS]:
        if best := leaderboard.best:
            verdict = escape_markdown(leaderboard.format_verdict())
            paragraphs.append(f"**{verdict}** {format_link('Open the best run', best)}")
        items = [
            f"{rank}. {format_number(run.score)}: {format_link(leaderboard.format_label(run), run)}"
            for rank, run in enumerate(leaderboard.ranked[:_MAX_LISTED_RUNS], 1)
        ]
        paragraphs += [escape_markdown(leaderboard.format_title()), "\n".join(items)]
    footer = (
        f"{scope} The whole comparison is report.html, under Artifacts. Only the best run has "
        f"figures; `fitpath figures {parent.info.run_id}` renders the others'."
    )
    ranking = "\n\n".join(paragraphs) + "\n"
    whole_lines = ranking[:_MAX_RANKING_LENGTH].rpartition("\n")[0]
    return f"{whole_lines}\n\n{footer}"
