"""Writes runs to the store. Any function here can be submitted to the tracking process."""

import getpass
import json
import os
import socket
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from fitpath.tracking import live
from fitpath.tracking.filesystem import check_writable, report_write_errors, write_atomically
from fitpath.tracking.model import log_model
from fitpath.tracking.record import (
    CHARTS_FILE,
    SUMMARY_FILE,
    DatasetMetadata,
    RunDirectory,
    RunMetadata,
    Tag,
    get_process_identity,
)
from fitpath.tracking.relocation import get_local_path, update_locations
from fitpath.tracking.store import StoreError, TrackingStore

if TYPE_CHECKING:
    from mlflow.entities import Metric, Run


def search_runs(store: TrackingStore, experiment_ids: Iterable[str], query: str) -> Iterator[Run]:
    """Every active run that matches `query`, an MLflow filter string, the newest first."""
    page_token, experiment_ids = None, list(experiment_ids)
    while page_token != "":
        page = store.client.search_runs(
            experiment_ids, query, max_results=5000, page_token=page_token
        )
        yield from page
        page_token = page.token or ""


def find_run(store: TrackingStore, run_id: str) -> Run | None:
    """The run, or None if it does not exist or was deleted."""
    from mlflow.exceptions import MlflowException

    try:
        run = store.client.get_run(run_id)
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return None
        raise
    return run if run.info.lifecycle_stage == "active" else None


def connect(store: TrackingStore) -> None:
    """Prepares the store for new runs, and raises now what would fail after training."""
    if path := store.database_path:
        check_writable(path.parent, "the store's directory")
        # Not open(): closing any descriptor of the file would release SQLite's POSIX locks.
        if path.exists() and not os.access(path, os.W_OK):
            raise StoreError(f"Cannot write to the database {path}: it is read-only.")
    repair_store(store)
    experiment_id = store.open_experiment()
    if store.is_server:
        _check_server_version(store, experiment_id)
        return
    location = store.client.get_experiment(experiment_id).artifact_location
    if location.startswith("mlflow-artifacts:/") and not urlsplit(location).netloc:
        raise StoreError(
            f"The experiment '{store.experiment}' keeps its artifacts on the tracking server that "
            "created it. Set tracking.uri to that server, or choose another tracking.experiment."
        )
    if directory := get_local_path(location):
        check_writable(directory, "the artifact directory")


def repair_store(store: TrackingStore) -> None:
    """Updates a moved store's locations, and closes the runs of this machine's dead processes."""
    from mlflow.exceptions import MlflowException

    experiment_ids = [experiment.experiment_id for experiment in store.iter_experiments()]
    if store.database_path:
        update_locations(store.database_path)
    for run in search_runs(store, experiment_ids, "attributes.status = 'RUNNING'"):
        tags = run.data.tags
        if tags.get(Tag.HOST) == socket.gethostname():
            pid = int(tags[Tag.PROCESS].partition(":")[0])
            if get_process_identity(pid) != tags[Tag.PROCESS]:
                with suppress(MlflowException):  # it may belong to another user
                    mark_killed(store, run.info.run_id)


def mark_killed(store: TrackingStore, run_id: str) -> None:
    """Sets the run's status to KILLED, unless it has ended in the meantime."""
    if store.client.get_run(run_id).info.status == "RUNNING":
        store.client.set_tag(run_id, Tag.ERROR.value, "Its process ended without finishing it.")
        store.client.set_terminated(run_id, "KILLED")


def create_run(store: TrackingStore, metadata: RunMetadata) -> Run:
    """Creates a RUNNING run with the params and tags of `metadata`, or adopts the project's run."""
    from mlflow.entities import Param, RunTag

    client = store.client
    tags = {str(key): value for key, value in (_get_source_tags() | metadata.tags).items()}
    if store.project_run_id and Tag.PARENT not in tags:
        run = client.get_run(store.project_run_id)
        client.update_run(store.project_run_id, name=metadata.name)
        new_tags = [RunTag(key, value) for key, value in tags.items() if key not in run.data.tags]
    else:
        run = client.create_run(store.open_experiment(), metadata.start_time, tags, metadata.name)
        new_tags = []
    # `mlflow run` has already logged its own parameters, and a param is immutable.
    params = [
        Param(key, value) for key, value in metadata.params.items() if key not in run.data.params
    ]
    client.log_batch(run.info.run_id, params=params, tags=new_tags, synchronous=True)
    return run


def begin_run(store: TrackingStore, metadata: RunMetadata, record: RunDirectory) -> None:
    """Creates the run for `record`, and logs its curves in progress until `upload_run`."""
    run_id = create_run(store, metadata).info.run_id
    record.write_run_id(run_id)
    live.start_uploading(store, run_id, record)


def upload_run(store: TrackingStore, record: RunDirectory, figures: bool) -> str:
    """Finishes the run that was begun for `record`, or a new one, and returns its id.

    With `figures`, renders them first. Repeating an interrupted upload duplicates nothing.
    """
    from mlflow.entities import RunTag

    live.stop_uploading(record)
    metadata, client = record.read(), store.client
    run_id = record.read_run_id()
    if not run_id or (run := find_run(store, run_id)) is None:
        run = create_run(store, metadata)
        record.write_run_id(run_id := run.info.run_id)
    if figures and (record.artifacts / CHARTS_FILE).exists():
        render_figures(record.artifacts, record.artifacts / "figures", metadata.name)
    client.log_artifacts(run_id, str(record.artifacts))
    if metadata.dataset:
        _log_inputs(store, run_id, metadata.dataset, metadata.tags.get(Tag.EVALUATED_MODEL))
    model_id = log_model(store, run, metadata, record.model)
    tags = [RunTag(key, value) for key, value in metadata.tags.items() - run.data.tags.items()]
    client.log_batch(run_id, _build_metrics(metadata, model_id), tags=tags, synchronous=True)
    if Tag.ERROR in run.data.tags and Tag.ERROR not in metadata.tags:
        client.delete_tag(run_id, Tag.ERROR.value)  # `mark_killed` set it before this retry
    client.set_terminated(run_id, metadata.status, metadata.end_time)  # last: FINISHED is complete
    return run_id


def render_figures(artifacts: Path, output_directory: Path, run_name: str) -> None:
    """Renders the charts.json in `artifacts` as PNG files, and embeds them in its report.html."""
    from fitpath.report import page
    from fitpath.report.charts import Charts

    charts = Charts.load(artifacts / CHARTS_FILE)
    if (report_path := artifacts / page.REPORT_FILE).exists():
        report = report_path.read_text(encoding="utf-8")
    else:  # a run of release 0.1.0
        summary = (artifacts / SUMMARY_FILE).read_text(encoding="utf-8")
        report = page.render_summary_page(run_name, summary, charts.plots)
    with report_write_errors(output_directory, "the figures' directory"):
        output_directory.mkdir(parents=True, exist_ok=True)
        report = page.embed_figures(report, charts.draw(output_directory))
        write_atomically(report_path, report)


def _check_server_version(store: TrackingStore, experiment_id: str) -> None:
    from mlflow.exceptions import MlflowException

    try:
        store.client.search_logged_models([experiment_id], max_results=1)
    except MlflowException as error:
        if error.error_code != "ENDPOINT_NOT_FOUND":
            raise
        raise StoreError(
            f"The tracking server {store} is older than MLflow 3, so it cannot store models. "
            "Upgrade the server, or choose another store with tracking.uri."
        ) from None


def _log_inputs(
    store: TrackingStore, run_id: str, dataset: DatasetMetadata, evaluated_model_id: str | None
) -> None:
    from mlflow.entities import Dataset, DatasetInput, InputTag, LoggedModelInput

    source = json.dumps({"uri": dataset.source or dataset.name})
    entity = Dataset(*_get_dataset_key(dataset), "local", source)
    tags = [InputTag("mlflow.data.context", "eval" if evaluated_model_id else "train")]
    models = [LoggedModelInput(evaluated_model_id)] if evaluated_model_id else None
    store.client.log_inputs(run_id, [DatasetInput(entity, tags)], models)


def _get_dataset_key(dataset: DatasetMetadata) -> tuple[str, str]:
    """The name and digest, within MLflow's length limits."""
    return dataset.name[:500], dataset.digest[:36]


def _build_metrics(metadata: RunMetadata, model_id: str | None) -> list[Metric]:
    """Scores are linked to the model and the dataset; curves belong to the run alone."""
    from mlflow.entities import Metric

    timestamp = metadata.end_time
    name, digest = _get_dataset_key(metadata.dataset) if metadata.dataset else (None, None)
    scores = [
        Metric(key, value, timestamp, 0, model_id, name, digest)
        for key, value in metadata.metrics.items()
    ]
    return scores + [
        Metric(key, value, timestamp, step)
        for key, points in metadata.series.items()
        for step, value in points
    ]


@cache
def _get_source_tags() -> dict[str, str]:
    tags = {"mlflow.source.name": "fitpath", "mlflow.source.type": "LOCAL"}
    with suppress(OSError, KeyError):
        tags["mlflow.user"] = getpass.getuser()
    with suppress(OSError, subprocess.SubprocessError):
        git = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, check=True)
        tags["mlflow.source.git.commit"] = git.stdout.decode().strip()
    return tags
