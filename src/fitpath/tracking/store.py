"""Resolves a tracking store's URI and experiment, and opens it without modifying it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from fitpath.inference.errors import InputError, format_suggestion
from fitpath.tracking.database import (
    CONNECT_TIMEOUT_SECONDS,
    StoreError,
    check_schema,
    create_database,
    format_sqlite_uri,
    is_created,
)
from fitpath.tracking.relocation import build_experiment_location, resolve_location
from fitpath.tracking.secrets import redact

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Experiment

__all__ = ["StoreError", "TrackingStore"]

_SQLITE_PREFIX = "sqlite:///"
_SERVER_PREFIXES = ("http://", "https://")
_DATABASE_PREFIXES = ("sqlite", "postgresql", "mysql", "mssql")


@dataclass(frozen=True)
class TrackingStore:
    """The address of a store, and the experiment for new runs. It can be pickled."""

    uri: str  # absolute, so that it is valid in any directory and process
    experiment: str  # empty until `bind_experiment`, if one of the ids below determines it
    project_run_id: str = ""  # the run that `mlflow run` created for this command
    experiment_id: str = ""  # from MLFLOW_EXPERIMENT_ID

    @classmethod
    def resolve(
        cls, uri: str = "", experiment: str = "", project_run_id: str = ""
    ) -> TrackingStore:
        """Takes an empty `uri` or `experiment` from MLflow's environment variables or defaults."""
        default_uri = _normalize_uri(os.environ.get("MLFLOW_TRACKING_URI") or "mlflow.db")
        uri = _normalize_uri(uri) if uri else default_uri
        if uri == default_uri and project_run_id:
            return cls(uri, experiment, project_run_id)
        experiment = experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME", "")
        experiment_id = os.environ.get("MLFLOW_EXPERIMENT_ID", "")
        if uri == default_uri and experiment_id and not experiment:  # ids are valid in one store
            return cls(uri, "", experiment_id=experiment_id)
        return cls(uri, experiment or "fitpath")

    @classmethod
    def resolve_existing(cls, uri: str) -> TrackingStore:
        """As `resolve`, but raises InputError in place of creating an empty database."""
        store = cls.resolve(uri)
        if store.database_path and not is_created(store.database_path):
            raise InputError(
                f"There are no runs in {store}. Train a model first, or name their store with "
                "--tracking-uri."
            )
        return store

    def __str__(self) -> str:
        return str(self.database_path or redact(self.uri))

    @property
    def database_path(self) -> Path | None:
        """The database file, if the store is SQLite."""
        if not self.uri.startswith(_SQLITE_PREFIX):
            return None
        return Path(unquote(self.uri.removeprefix(_SQLITE_PREFIX)))

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(_SERVER_PREFIXES)

    @property
    def mlflow_uri(self) -> str:
        return format_sqlite_uri(self.database_path) if self.database_path else self.uri

    @property
    def client(self) -> MlflowClient:
        """The store's client. The first use creates a missing SQLite database."""
        if (path := self.database_path) and not is_created(path):
            create_database(path)
        return _open_client(self.mlflow_uri)

    def iter_experiments(self) -> Iterator[Experiment]:
        """Every active experiment, the newest first."""
        page_token = None
        while page_token != "":
            page = self.client.search_experiments(page_token=page_token)
            yield from page
            page_token = page.token or ""

    def find_experiment(self, name: str) -> str:
        """The id of the active experiment `name`. Raises InputError if there is none."""
        experiment = self.client.get_experiment_by_name(name)
        if experiment is None or experiment.lifecycle_stage != "active":
            hint = format_suggestion(name, [other.name for other in self.iter_experiments()])
            raise InputError(f"There is no run or experiment '{name}' in {self}. {hint}")
        return str(experiment.experiment_id)

    def bind_experiment(self) -> TrackingStore:
        """A copy with the name of the experiment that `project_run_id` or `experiment_id` gives."""
        if self.project_run_id:
            experiment_id = self.client.get_run(self.project_run_id).info.experiment_id
        else:
            experiment_id = self.experiment_id
        names = {other.experiment_id: other.name for other in self.iter_experiments()}
        if experiment_id not in names:
            raise InputError(
                f"MLFLOW_EXPERIMENT_ID={experiment_id} is not an active experiment in {self}. "
                "Unset it, or set tracking.experiment."
            )
        if self.experiment not in ("", names[experiment_id]):  # the run cannot change experiment
            raise InputError(
                f"Give mlflow run the experiment itself: --experiment-name {self.experiment}"
            )
        return replace(self, experiment=names[experiment_id])

    def open_experiment(self) -> str:
        """The id of the experiment for new runs, which is created if it does not exist."""
        from mlflow.exceptions import MlflowException

        client, path = self.client, self.database_path
        experiment = client.get_experiment_by_name(self.experiment)
        if experiment is None:
            location = build_experiment_location(path, self.experiment) if path else None
            try:
                return client.create_experiment(self.experiment, location)
            except MlflowException:  # a concurrent command may have created it
                if (experiment := client.get_experiment_by_name(self.experiment)) is None:
                    raise
        if experiment.lifecycle_stage != "active":
            raise StoreError(
                f"The experiment '{self.experiment}' was deleted. Set tracking.experiment to "
                f"another name, or run: mlflow experiments restore -x {experiment.experiment_id}"
            )
        return str(experiment.experiment_id)

    def resolve_location(self, location: str) -> str:
        """The current URI of a stored artifact `location`, which a move of the store changes."""
        return resolve_location(self.database_path, location) if self.database_path else location

    def download(self, location: str, directory: Path) -> Path:
        """Copies the file or directory at the artifact `location` into `directory`."""
        from mlflow.artifacts import download_artifacts

        uri = self.mlflow_uri
        path = download_artifacts(
            self.resolve_location(location),
            dst_path=str(directory),
            tracking_uri=uri,
            registry_uri=uri,
        )
        return Path(path)


def _normalize_uri(uri: str) -> str:
    """Makes an SQLite URI, or a path that ends in .db, an absolute URI."""
    if uri.startswith(_SQLITE_PREFIX):
        path = unquote(uri.removeprefix(_SQLITE_PREFIX).partition("?")[0])
    elif "://" not in uri and uri.endswith(".db"):
        path = uri
    else:
        return uri
    absolute_path = Path(path).expanduser().resolve().as_posix()
    return _SQLITE_PREFIX + absolute_path.replace("%", "%25").replace("?", "%3F")


@cache
def _open_client(uri: str) -> MlflowClient:
    if uri.startswith(_SERVER_PREFIXES):
        _check_server_responds(uri)
    elif uri.startswith(_DATABASE_PREFIXES):
        check_schema(uri)
    from mlflow import MlflowClient

    return MlflowClient(uri)


def _check_server_responds(uri: str) -> None:
    """Fails within seconds where MLflow would retry for minutes."""
    import requests

    try:
        requests.get(f"{uri.rstrip('/')}/health", timeout=CONNECT_TIMEOUT_SECONDS)
    except requests.exceptions.SSLError:
        pass  # the server is up, and only MLflow has the user's certificates
    except requests.RequestException:
        raise StoreError(
            f"The tracking server {redact(uri)} does not answer. Start it, or choose another "
            "store with tracking.uri or MLFLOW_TRACKING_URI."
        ) from None
