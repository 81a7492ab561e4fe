"""Gradient boosting, and the blend that includes it, as scikit-learn estimators."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from fitpath.estimators.base import Estimator
from fitpath.estimators.tasks import Classifier, ObjectiveRegressor
from fitpath.trainers import FitResult


@dataclass(repr=False, eq=False)
class _Configured(Estimator):
    """An estimator whose arguments are the config keys of the same names."""

    _: KW_ONLY
    monotone: Any = None
    cv: Any = 5
    metric: str = "auto"
    rule: str = "min"
    random_state: Any = None


@dataclass(repr=False, eq=False)
class _GBM(_Configured):
    """With `early_stopping`, the folds of `cv` choose the rounds, and their models are averaged."""

    _name = "gbm"

    _: KW_ONLY
    n_estimators: Any = "auto"
    learning_rate: Any = "auto"
    max_depth: Any = "auto"
    max_leaf_nodes: Any = "auto"
    min_samples_leaf: Any = "auto"
    l2_regularization: float = 3.0
    max_features: Any = "auto"
    subsample: float = 0.8
    random_thresholds: Any = "auto"
    early_stopping: bool = True
    patience: Any = "auto"

    def _store_attributes(self, result: FitResult) -> None:
        self.best_step_ = int(result.hyperparameters["best_step"])


@dataclass(repr=False, eq=False)
class GBMRegressor(ObjectiveRegressor, _GBM):
    """Gradient-boosted trees for a numeric target."""


@dataclass(repr=False, eq=False)
class GBMClassifier(Classifier, _GBM):
    """Gradient-boosted trees for two or more classes."""

    _: KW_ONLY
    class_weight: Any = None


@dataclass(repr=False, eq=False)
class _Auto(_Configured):
    """`members_` has each member's weight, validation score and curves, by its name."""

    _name = "auto"

    def _store_attributes(self, result: FitResult) -> None:
        self.members_ = {member.name: member for member in result.members}


@dataclass(repr=False, eq=False)
class AutoRegressor(ObjectiveRegressor, _Auto):
    """A lasso, a spline model or boosted trees: the simplest that is as good, or their blend."""


@dataclass(repr=False, eq=False)
class AutoClassifier(Classifier, _Auto):
    """As `AutoRegressor`, with logistic regression for the linear member."""

    _: KW_ONLY
    class_weight: Any = None
