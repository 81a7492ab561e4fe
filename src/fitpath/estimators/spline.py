"""The additive spline model as scikit-learn estimators."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from fitpath.estimators.base import Estimator
from fitpath.estimators.tasks import Classifier, ObjectiveRegressor
from fitpath.inference.arrays import Floats
from fitpath.reading.table import Table
from fitpath.trainers import FitResult


@dataclass(repr=False, eq=False)
class _Spline(Estimator):
    """The arguments are the config keys of the same names."""

    _name = "spline"

    _: KW_ONLY
    interactions: Any = True
    monotone: Any = None
    early_stopping: bool = True
    cv: Any = 5
    metric: str = "auto"
    rule: str = "min"
    random_state: Any = None

    def _prepare_table(self, table: Table) -> Table:
        """Smoothing depends on the number of observations, which counts of rows give.

        Survey weights are often integers too, but none is 1. As counts they would overfit.
        """
        if not (table.has_integer_weights and (table.weight == 1).any()):
            return table
        return replace(table, frequency=table.weight.astype(np.int64))

    def _store_attributes(self, result: FitResult) -> None:
        self.best_step_ = int(result.hyperparameters["best_step"])
        importances = result.explain().importances
        assert importances is not None
        self.feature_importances_: Floats = importances / (importances.sum() or 1)


@dataclass(repr=False, eq=False)
class SplineRegressor(ObjectiveRegressor, _Spline):
    """A smooth curve for each number, shrunken effects for categories, and screened pairs."""


@dataclass(repr=False, eq=False)
class SplineClassifier(Classifier, _Spline):
    """The model of `SplineRegressor` for each class's logit, fitted under one softmax."""

    _: KW_ONLY
    class_weight: Any = None
