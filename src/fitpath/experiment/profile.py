"""What a later evaluation needs to know of training. It is stored with the model."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from fitpath.experiment.drift import Distribution, count_effective_rows
from fitpath.experiment.evaluation import fit_baseline
from fitpath.experiment.result import Result
from fitpath.features.sampling import subsample_rows
from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.columns import Column
from fitpath.inference.predictor import Predictor
from fitpath.reading.table import Table
from fitpath.solvers.losses import HuberLoss, Loss, TweedieLoss

FILE_NAME = "profile.json"
MAX_ROWS, MAX_COLUMNS = 10_000, 100
UNKNOWN_ROW_COUNT = 1000  # assumed for a model that has outlived its run and has no profile


@dataclass(frozen=True, kw_only=True)
class TrainingProfile:
    """A saved model's scoring rule, baseline and training distributions."""

    description: str
    data_digest: str
    metric: str
    scores: dict[str, float]  # in `metric`, by split: "test" and "validation"
    vector_columns: dict[str, Column]  # as in Table; validation.column only if it holds times
    row_count: float  # effective, of the sample behind `distributions`
    loss: Loss | None = None  # only a deviance's is stored
    baseline: Floats | None = None  # from `fit_baseline`
    importances: dict[str, float] = field(default_factory=dict)
    distributions: dict[str, Distribution] = field(default_factory=dict)  # of inputs and target

    @classmethod
    def build(cls, result: Result) -> Self:
        """Profile the rows from which the saved model of `result` learned."""
        table, validation = result.table, result.settings.validation
        is_used = np.zeros(len(table), bool)
        is_used[result.train.rows] = is_used[result.out_of_fold.rows] = True
        rows = np.flatnonzero(table.weight if validation.is_refitted else is_used)
        sample = subsample_rows(rows, MAX_ROWS)
        weight = table.weight[sample]
        settings = ["data.target", "data.weight", "data.frequency"]
        settings += ["validation.column"] * (validation.name == "time")
        names = list(result.importances)[:MAX_COLUMNS]
        if table.exposure_index is not None:
            names.append(table.columns[table.exposure_index].name)
        columns = read_sample(table, sample, names)
        return cls(
            description=result.description,
            data_digest=table.digest,
            metric=result.metric,
            scores=_select_scores(result.metrics, result.metric),
            vector_columns={s: c for s, c in table.vector_columns.items() if s in settings},
            row_count=count_effective_rows(weight),
            loss=result.loss,
            baseline=fit_baseline(table, rows, result.loss),
            importances=result.importances,
            distributions={c.name: Distribution.fit(c, values, weight) for c, values in columns},
        )

    @classmethod
    def reconstruct(
        cls,
        predictor: Predictor,
        params: Mapping[str, str],
        metrics: Mapping[str, float],
        data_digest: str,
    ) -> Self:
        """Return what the `params` and `metrics` of its run say of a model without a profile."""
        metric = params.get("validation.metric", "auto")
        if metric == "auto":
            metric = "log_loss" if predictor.classes else "rmse"
        markers = predictor.columns[0].missing  # data.missing, which every column has
        names = {"data.target": predictor.target, "data.weight": params.get("data.weight")}
        return cls(
            description=params.get("model.name", "a saved model"),
            data_digest=data_digest,
            metric=metric,
            scores=_select_scores(metrics, metric),
            vector_columns={s: Column(name, missing=markers) for s, name in names.items() if name},
            row_count=metrics.get("n_rows", UNKNOWN_ROW_COUNT),
        )

    def save(self, directory: Path) -> None:
        """Write FILE_NAME to `directory`. Saved models depend on its keys: never rename them."""
        stored = {
            "description": self.description,
            "data_digest": self.data_digest,
            "metric": self.metric,
            "scores": self.scores,
            "columns": {key: column.to_json() for key, column in self.vector_columns.items()},
            "rows": self.row_count,
            "tweedie_power": self.loss.power if isinstance(self.loss, TweedieLoss) else None,
            "huber_delta": self.loss.delta if isinstance(self.loss, HuberLoss) else None,
            "baseline": None if self.baseline is None else self.baseline.tolist(),
            "importances": self.importances,
            "distributions": {name: d.to_json() for name, d in self.distributions.items()},
        }
        (directory / FILE_NAME).write_text(json.dumps(stored))

    @classmethod
    def load(cls, directory: Path) -> Self | None:
        """Read what `save` wrote to `directory`. A model of release 0.1.0 has no profile."""
        if not (directory / FILE_NAME).exists():
            return None
        stored: dict[str, Any] = json.loads((directory / FILE_NAME).read_text())
        power, delta = stored["tweedie_power"], stored["huber_delta"]
        return cls(
            description=stored["description"],
            data_digest=stored["data_digest"],
            metric=stored["metric"],
            scores=stored["scores"],
            vector_columns={key: Column.from_json(c) for key, c in stored["columns"].items()},
            row_count=stored["rows"],
            loss=TweedieLoss(power) if power else HuberLoss(delta) if delta else None,
            baseline=np.array(stored["baseline"]),
            importances=stored["importances"],
            distributions={
                name: Distribution.from_json(d) for name, d in stored["distributions"].items()
            },
        )


def read_sample(table: Table, rows: Ints, names: list[str]) -> list[tuple[Column, Floats]]:
    """Return the target and each of the inputs `names`, with its values in the ascending `rows`."""
    requested = set(names)
    indices = [index for index, column in enumerate(table.columns) if column.name in requested]
    inputs = np.concatenate([x[:, indices] for _, x in table.iter_blocks(rows)]).T
    levels = tuple(map(str, table.classes))
    target = Column(table.target, "category" if levels else "number", levels)
    return [(target, table.y[rows]), *zip((table.columns[i] for i in indices), inputs, strict=True)]


def _select_scores(metrics: Mapping[str, float], metric: str) -> dict[str, float]:
    keys = {"test": f"test_{metric}", "validation": f"val_{metric}"}
    return {split: metrics[key] for split, key in keys.items() if key in metrics}
