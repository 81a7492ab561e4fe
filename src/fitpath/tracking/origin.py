"""The link from an evaluation run to the run and the model that it scores."""

from dataclasses import dataclass, field

import yaml

from fitpath.tracking.model_lookup import DownloadedModel
from fitpath.tracking.record import Tag
from fitpath.tracking.runs import find_run
from fitpath.tracking.store import TrackingStore


@dataclass(frozen=True)
class Origin:
    """What an evaluation takes from a model's run. A deleted run has no params or metrics."""

    name: str
    experiment: str
    link_tags: dict[str, str]  # for the evaluation run
    params: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    data_digest: str = ""


def find_origin(store: TrackingStore, model: DownloadedModel) -> Origin:
    """The origin of `model`. If its run was deleted, the experiment is that of `store`."""
    model_id = yaml.safe_load((model.directory / "MLmodel").read_bytes()).get("model_id")
    links = {Tag.EVALUATED_RUN: model.run_id, Tag.EVALUATED_MODEL: model_id}
    tags: dict[str, str] = {tag: value for tag, value in links.items() if value}
    if not model.run_id or (run := find_run(store, model.run_id)) is None:
        return Origin(model.description, store.experiment, tags)
    experiment_id = run.info.experiment_id
    page = f"#/experiments/{experiment_id}/runs/{model.run_id}?workflowType=machine_learning"
    tags[Tag.NOTE] = f"Scores the model of [run {model.run_id}]({page}), without refitting it."
    experiment = store.client.get_experiment(experiment_id).name
    digest = run.data.tags.get(Tag.DATA, "")
    return Origin(run.info.run_name, experiment, tags, run.data.params, run.data.metrics, digest)
