"""The page of MLflow's UI that fitpath links to: an experiment's runs, with their scores."""

import json
from contextlib import suppress

from fitpath.tracking.record import Tag, get_timestamp
from fitpath.tracking.store import TrackingStore

_VIEW_KEY = "fitpath-scores"
_NAME_COLUMN = "attributes.`Run Name`"
# The UI hides a selected column until a run has that metric, so these cover later runs of any task.
_DEFAULT_METRICS = ("rmse", "deviance", "log_loss", "accuracy", "auc")


def choose_experiment(store: TrackingStore, name: str) -> str:
    """The id of the experiment `name`; without one, of the default or else the newest."""
    if name:
        return store.find_experiment(name)
    ids = {other.name: str(other.experiment_id) for other in store.iter_experiments()}
    return ids.get(store.experiment) or next(iter(ids.values()))


def prepare_runs_page(store: TrackingStore, server_url: str, experiment_id: str) -> str:
    """Saves the view with the score columns, and returns the URL that opens it."""
    from mlflow.exceptions import MlflowException

    # Without workflowType, a new browser profile opens the GenAI view, which shows no runs.
    url = (
        f"{server_url.rstrip('/')}/#/experiments/{experiment_id}/runs?workflowType=machine_learning"
    )
    with suppress(MlflowException):  # the user may have read-only access
        _save_view(store, experiment_id)
        url += f"&viewStateShareKey={_VIEW_KEY}"
    return url


def _save_view(store: TrackingStore, experiment_id: str) -> None:
    """Does what the UI's "Save as new view" does. The default view has no metric columns."""
    latest_runs = store.client.search_runs([experiment_id], max_results=100)
    used_metrics = {run.data.tags.get(Tag.METRIC, "") for run in latest_runs} - {""}
    metrics = dict.fromkeys([*sorted(used_metrics), *_DEFAULT_METRICS])
    keys = [f"{split}_{metric}" for metric in metrics for split in ("best_val", "val", "test")]
    score_columns = [f"metrics.`{key}`" for key in dict.fromkeys([*keys, "val_average_precision"])]
    state = {
        "selectedColumns": [*score_columns, f"tags.`{Tag.STATUS}`"],
        "columnOrder": [_NAME_COLUMN, *score_columns],
        "columnWidths": {_NAME_COLUMN: 300},
    }
    view = {"name": "Scores", "createdAt": get_timestamp(), "state": json.dumps(state)}
    store.client.set_experiment_tag(
        experiment_id, f"mlflow.sharedViewState.{_VIEW_KEY}", json.dumps(view)
    )
