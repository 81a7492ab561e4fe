"""How models are scored and chosen."""

import math
from dataclasses import dataclass
from typing import Any

from fitpath.inference.errors import InputError
from fitpath.settings.checks import require, require_choice
from fitpath.settings.defaults import GroupDefaults, read_packaged_config

REGRESSION_METRICS = ("rmse", "mae", "r2", "deviance")
CLASSIFICATION_METRICS = (
    "log_loss",
    "accuracy",
    "balanced_accuracy",
    "auc",
    "average_precision",
    "brier",
)
LOWER_IS_BETTER = ("rmse", "mae", "deviance", "log_loss", "brier")

_validation = GroupDefaults("validation", "kfold")


def get_loss_sign(metric: str) -> int:
    """Return 1 or -1: the factor that turns `metric` into a loss, of which less is better."""
    return 1 if metric in LOWER_IS_BETTER else -1


@dataclass
class ValidationSettings:
    """The folds, and how they choose; conf/validation/ describes the keys."""

    name: str = _validation["name"]
    folds: int = _validation["folds"]
    repeats: int = _validation["repeats"]
    seed: int = _validation["seed"]
    size: float = _validation["size"]
    column: str = _validation["column"]
    gap: float = _validation["gap"]
    metric: str = _validation["metric"]
    rule: str = _validation["rule"]
    nested: bool = _validation["nested"]
    learning_curve: bool = _validation["learning_curve"]
    coverage: float = _validation["coverage"]
    refit: Any = _validation["refit"]
    bootstrap: int = _validation["bootstrap"]
    show_test: bool = _validation["show_test"]

    def __post_init__(self) -> None:
        require_choice("validation.name", self.name, ("kfold", "holdout", "group", "time", "none"))
        require(self.folds >= 2, "validation.folds", self.folds, "2 or more")
        require(self.repeats >= 1, "validation.repeats", self.repeats, "1 or more")
        require(self.bootstrap >= 0, "validation.bootstrap", self.bootstrap, "0 or more")
        require(self.seed >= 0, "validation.seed", self.seed, "0 or more")
        require(
            0 < self.size < math.inf, "validation.size", self.size, "a fraction or a number of rows"
        )
        metrics = ("auto", *REGRESSION_METRICS, *CLASSIFICATION_METRICS)
        require_choice("validation.metric", self.metric, metrics)
        require_choice("validation.rule", self.rule, ("min", "1se"))
        require(0 < self.coverage < 1, "validation.coverage", self.coverage, "between 0 and 1")
        is_valid = self.refit == "auto" or isinstance(self.refit, bool)
        require(is_valid, "validation.refit", self.refit, "auto, true or false")
        if self.name == "group" and not self.column:
            raise InputError("validation=group needs the column of groups: set validation.column.")
        require(0 <= self.gap < math.inf, "validation.gap", self.gap, "0 or more")
        if self.gap and self.name != "time":
            raise InputError("validation.gap needs validation=time.")
        if self.column and self.name not in ("group", "time"):
            raise InputError("validation.column needs validation=group or validation=time.")

    @property
    def repeat_count(self) -> int:
        """How many times the rows are divided into folds."""
        return 1 if self.name in ("time", "none") else self.repeats

    @property
    def is_refitted(self) -> bool:
        """Whether the saved model is fitted to the test rows too."""
        return self.name == "time" if self.refit == "auto" else bool(self.refit)

    @property
    def fold_count(self) -> int:
        """The number of folds, over all repeats."""
        return {"none": 0, "holdout": 1}.get(self.name, self.folds) * self.repeat_count

    def list_unused_keys(self) -> set[str]:
        """Return the keys of this section that its scheme ignores."""
        return set(vars(self)) - set(read_packaged_config(f"validation/{self.name}"))
