"""Finds and downloads the model that a command's argument names."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fitpath.inference.errors import InputError
from fitpath.tracking.model import CODE_DIRECTORY, WEIGHTS_DIRECTORY, get_model_ids
from fitpath.tracking.record import Tag
from fitpath.tracking.relocation import get_local_path
from fitpath.tracking.results import (
    build_leaderboards,
    find_fitted_runs,
    find_named_run,
    get_best_runs,
)
from fitpath.tracking.runs import find_run
from fitpath.tracking.store import TrackingStore

if TYPE_CHECKING:
    from mlflow.entities import Run

    from fitpath.inference.predictor import Predictor


@dataclass(frozen=True)
class DownloadedModel:
    """A model's directory, the id of the run that fitted it, and its origin in words."""

    directory: Path
    run_id: str
    description: str

    def load_predictor(self) -> Predictor:
        """Load the model, with a user's class as it was when trained."""
        from fitpath.inference.predictor import Predictor

        sys.path.insert(0, str(self.directory / CODE_DIRECTORY))
        return Predictor.load(self.directory / WEIGHTS_DIRECTORY)


def download_model(store: TrackingStore, name: str, directory: Path) -> DownloadedModel:
    """Downloads a model into `directory`, without modifying the store.

    `name` is a run's id; a sweep's id or an experiment's name, for its best run; or an MLflow URI:
    runs:/RUN_ID/model, models:/MODEL_ID, models:/NAME/VERSION or models:/NAME@ALIAS.
    """
    if name.startswith("models:/"):
        location, run_id = _resolve_model_uri(store, name)
        run = find_run(store, run_id) if run_id else None  # a model outlives its run
    else:
        match = re.fullmatch(r"runs:/(\w+)/model/?", name)
        run = find_best_run(store, match[1] if match else name)
        run_id = run.info.run_id
        if not (model_ids := get_model_ids(run)):
            raise InputError(f"Run {run_id} has no model.")
        # By the model's id: `runs:/` would page through every model of the experiment.
        location, _ = _resolve_model_uri(store, f"models:/{model_ids[-1]}")
    description = f"run {run_id} ({run.info.run_name})" if run else name
    local_path = get_local_path(store.resolve_location(location))
    if local_path and not local_path.exists():
        raise InputError(
            f"The model of {description} is missing from {local_path}. When you move a store, "
            "keep its mlruns directory beside its database."
        )
    model_directory = store.download(location, directory)
    if not (model_directory / WEIGHTS_DIRECTORY / "model.json").exists():
        raise InputError(f"{name} was not trained by fitpath. Use mlflow.pyfunc.load_model.")
    return DownloadedModel(model_directory, run_id, description)


def find_best_run(store: TrackingStore, name: str) -> Run:
    """The run whose id is `name`, or the best run of the sweep or experiment `name`."""
    parent = find_named_run(store, name)
    if parent and (best_run_id := parent.data.tags.get(Tag.BEST)):
        if best_run := find_run(store, best_run_id):
            return best_run
        raise InputError(
            f"The best run of sweep {name}, {best_run_id}, was deleted. Restore it, repeat the "
            "sweep, or name another run by its id."
        )
    runs = find_fitted_runs(store, [name])
    if len(runs) == 1:
        return runs[0]
    best_runs = get_best_runs(build_leaderboards(runs))
    if len(best_runs) != 1:
        listing = "".join(f"\n  {best.run_id}  {best.name}" for best in best_runs)
        raise InputError(
            f"'{name}' has no single best run, as its runs are not all scored on the same data "
            f"and folds. Name one by its id.{listing}"
        )
    return next(run for run in runs if run.info.run_id == best_runs[0].run_id)


def _resolve_model_uri(store: TrackingStore, uri: str) -> tuple[str, str]:
    """The artifact location of a models:/ URI, and the id of its run or an empty string."""
    from mlflow.exceptions import MlflowException

    client, reference = store.client, uri.removeprefix("models:/").rstrip("/")
    match = re.fullmatch(r"([^/@]+)[/@]([^/]+)", reference)
    try:
        if match is None:
            model = client.get_logged_model(reference)
            return model.artifact_location, model.source_run_id or ""
        name, selector = match.groups()
        if selector.isdigit():
            version = client.get_model_version(name, selector)
        else:
            version = client.get_model_version_by_alias(name, selector)
        return client.get_model_version_download_uri(name, version.version), version.run_id or ""
    except MlflowException as error:
        raise InputError(f"There is no model {uri} in {store}: {error.message}") from None
