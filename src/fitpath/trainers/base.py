"""The contract of a kind of model, and finding the one that the settings name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, ClassVar

from fitpath.features.design import DesignConfig
from fitpath.inference.arrays import Ints
from fitpath.inference.errors import InputError
from fitpath.inference.links import IdentityLink, SoftmaxLink
from fitpath.progress import Progress, ignore_progress
from fitpath.reading.table import Table
from fitpath.selection.cross_validation import CrossValidator
from fitpath.selection.curve import Curve
from fitpath.selection.folds import Fold, compute_fold_weights
from fitpath.selection.metrics import Metric
from fitpath.settings import GeneratedSettings, Settings
from fitpath.settings.model import BUILT_IN_TRAINERS, LOG_LINK_OBJECTIVES
from fitpath.settings.validation import CLASSIFICATION_METRICS, REGRESSION_METRICS
from fitpath.solvers.losses import Loss
from fitpath.trainers.objective import compute_target_scale, create_loss
from fitpath.trainers.result import FitResult

MIN_PARALLEL_CELLS = 20_000  # below this, threads cost more time than they save


@dataclass(kw_only=True)
class Trainer:
    """A kind of model. A subclass implements `fit`, and adds a field for each key of its own."""

    settings: Settings
    progress: Progress = ignore_progress
    watch: Callable[[Curve], None] | None = None  # without one, curves have no training scores

    is_baseline: ClassVar[bool] = False
    has_objective: ClassVar[bool] = False  # whether it follows model.objective and data.exposure
    has_monotone: ClassVar[bool] = False  # whether it enforces model.monotone

    def __post_init__(self) -> None:
        if (requested := self.settings.data.task) not in ("auto", self.task):
            name = self.settings.model.name
            raise InputError(f"model={name} is for {self.task}, but data.task={requested}.")
        model = self.settings.model
        if any(model.monotone.values()) and not self.has_monotone:
            raise InputError(f"model={model.name} cannot enforce model.monotone.")
        exposure = getattr(self.settings.data, "exposure", "")
        if exposure and not (self.has_objective and model.objective in LOG_LINK_OBJECTIVES):
            raise InputError(
                f"data.exposure needs model.objective to be one of {', '.join(LOG_LINK_OBJECTIVES)}"
                + ("." if self.has_objective else f", which model={model.name} does not have.")
            )

    @property
    def task(self) -> str:
        """regression or classification, or auto where the target decides."""
        if self.has_objective and self.settings.model.objective != "squared":
            return "regression"
        return self.settings.data.task

    def fit(self, table: Table, rows: Ints, folds: Sequence[Fold]) -> FitResult:
        """Fit a model to the ascending `rows` of `table`. The `folds` divide them, or are empty."""
        raise NotImplementedError

    def estimate_cost(self, table: Table, rows: Ints) -> float:
        """Return roughly the CPU seconds of `fit` on `rows`; 0 if no table is too large for it."""
        return 0.0

    def list_used_keys(self) -> set[str]:
        """Return the keys of `model` and `training` that can affect this fit.

        Only these are logged as params, and sweep jobs that differ in no other run once.
        """
        model, keys = self.settings.model, set[str]()
        if self.task != "regression":
            keys.add("model.costs" if model.costs else "model.threshold")
        if self.has_objective and self.task != "classification":
            keys.add("model.objective")
            keys |= {"tweedie": {"model.power"}, "huber": {"model.delta"}}.get(
                model.objective, set()
            )
        return keys | ({"model.monotone"} if model.monotone else set())

    def list_unused_keys(self) -> set[str]:
        """Return the dotted keys, of any section, that cannot affect this run."""
        settings = self.settings
        keys = {f"model.{key}" for key in vars(settings.model)} - {"model.name", "model.module"}
        keys |= {f"training.{key}" for key in vars(settings.training)}
        keys -= {f"model.{key}" for key in getattr(settings.model.module, "keywords", ())}
        keys |= {f"validation.{key}" for key in settings.validation.list_unused_keys()}
        keys.add("validation.bootstrap")  # unless the model lists it as used
        if self.task == "classification":
            keys.add("validation.coverage")
        if isinstance(settings.data, GeneratedSettings):
            keys.add("data.test_size")
        return keys - self.list_used_keys()

    def describe(self) -> str:
        """Return the model's name for the summary."""
        model = self.settings.model
        has_objective = "model.objective" in self.list_used_keys() and model.objective != "squared"
        return f"{model.objective} {model.name}" if has_objective else model.name

    def create_loss(self, table: Table, rows: Ints) -> Loss:
        """Return the loss to minimize on the training `rows`."""
        objective = self.settings.model.objective if self.has_objective else "squared"
        return create_loss(objective, self.settings, table, rows)

    def create_metric(self, table: Table, loss: Loss | None = None) -> Metric:
        """Return the score that chooses. `loss` is the one that the model minimizes."""
        name, names = self.settings.validation.metric, list_metric_names(table, loss)
        if name == "auto":
            name = loss.default_metric if loss else names[0]
        elif name not in names:
            task = "classification" if table.classes else "this regression"
            raise InputError(
                f"validation.metric={name} does not score {task}: use {', '.join(names)}."
            )
        return Metric(name, table.positive, loss, compute_target_scale(table))

    def create_validator(
        self, table: Table, folds: Sequence[Fold], is_parallel: bool, loss: Loss | None = None
    ) -> CrossValidator:
        """Return the helper that scores a path on `folds`."""
        return CrossValidator(
            folds=folds,
            fold_weights=compute_fold_weights(table, [fold.val for fold in folds])
            if folds
            else None,
            metric=self.create_metric(table, loss),
            repeat_count=self.settings.validation.repeat_count,
            is_parallel=is_parallel,
            progress=self.progress,
            watch=self.watch,
        )

    def create_design_config(self, table: Table, **options: Any) -> DesignConfig:
        """Return how the settings ask for `table` to be encoded; `options` override fields."""
        settings = self.settings
        defaults: dict[str, Any] = {
            "link": SoftmaxLink() if table.classes else IdentityLink(),
            "log_columns": settings.data.log,
            "monotone_columns": [
                str(name) for name, sign in settings.model.monotone.items() if sign
            ],
            "class_weight": settings.model.class_weight,
            "design_count": 1 + settings.validation.fold_count,
        }
        return DesignConfig(**defaults | options)

    def list_stopping_keys(self) -> set[str]:
        """Return the used keys of a model that takes steps or rounds."""
        if self.settings.validation.name == "none":
            return set()
        if self.settings.training.early_stopping:
            return {"training.early_stopping", "training.patience"}
        return {"training.early_stopping"}


def list_metric_names(table: Table, loss: Loss | None) -> tuple[str, ...]:
    """Return the scores that suit the table's target, and the `loss` that a model minimizes."""
    if table.classes:
        return CLASSIFICATION_METRICS
    has_deviance = loss is not None and loss.default_metric == "deviance"
    return tuple(name for name in REGRESSION_METRICS if has_deviance or name != "deviance")


def create_trainer(settings: Settings, **fields: Any) -> Trainer:
    """Return the trainer of `settings.model`, after its checks. `fields` are those of Trainer."""
    factory = settings.model.module
    if factory is None:
        factory = resolve_name(BUILT_IN_TRAINERS[settings.model.name])
    elif not _is_trainer(getattr(factory, "func", factory)):
        factory = resolve_name("fitpath.trainers.module.ModuleTrainer")
    trainer: Trainer = factory(settings=settings, **fields)
    return trainer


def _is_trainer(target: object) -> bool:
    return isinstance(target, type) and issubclass(target, Trainer)
