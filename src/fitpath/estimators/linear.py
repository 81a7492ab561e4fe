"""Polynomial OLS, ridge, lasso, elastic net and logistic regression as scikit-learn estimators."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fitpath.estimators.base import Estimator
from fitpath.estimators.tasks import Classifier, ObjectiveRegressor
from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.network import Network
from fitpath.settings.checks import is_number
from fitpath.trainers import FitResult
from fitpath.trainers.linear.coefficients import unstandardize_coefficients


@dataclass(repr=False, eq=False)
class _Polynomial(Estimator):
    """The arguments are the config keys of the same names; `solver` is the `training` group."""

    _: KW_ONLY
    degree: int = 1
    center: bool = True
    interactions: Any = True
    clip: Any = "range"
    monotone: Any = None
    solver: str = "exact"
    lr: Any = "auto"
    momentum: bool = True
    max_steps: int = 100_000
    early_stopping: bool = True
    patience: Any = "auto"
    cv: Any = 5
    metric: str = "auto"
    rule: str = "min"
    random_state: Any = None

    @property
    def terms_(self) -> list[str]:
        """The name of each entry of `coef_`."""
        names = self._network.basis.format_term_names(self.predictor_.encoding.names)
        return [names[term] for term in self._term_order]

    @property
    def coef_(self) -> Floats:
        """In the data's own units: (terms,), or (outputs, terms) for a classifier."""
        coefficients = self._coefficients[1:][self._term_order].T
        return coefficients if self.predictor_.classes else coefficients[0]

    @property
    def intercept_(self) -> Any:
        intercepts = self._coefficients[0]
        return intercepts if self.predictor_.classes else intercepts[0]

    @property
    def missing_coef_(self) -> Floats:
        """Like `coef_`, by input column: what a missing number adds, beyond its imputed mean."""
        encoding = self.predictor_.encoding
        flags = np.arange(len(encoding.numbers.columns), encoding.numeric_count)
        coefficients = np.zeros((self.n_features_in_, self._coefficients.shape[1]))
        coefficients[encoding.sources[flags]] = self._coefficients[1 + flags]
        return coefficients.T if self.predictor_.classes else coefficients[:, 0]

    @property
    def _term_order(self) -> Ints:
        """With one term for each column, scikit-learn expects only those, in that order."""
        encoding, terms = self.predictor_.encoding, np.arange(self._network.term_count)
        flags = np.arange(len(encoding.numbers.columns), encoding.numeric_count)
        if len(terms) != len(encoding.names):
            return terms
        unflagged = np.delete(terms, flags)
        sources = encoding.sources[unflagged]
        is_one_per_column = np.array_equal(np.sort(sources), np.arange(self.n_features_in_))
        return unflagged[np.argsort(sources)] if is_one_per_column else terms

    @property
    def _coefficients(self) -> Floats:
        scale = self.predictor_.response.transform.scale
        return scale * unstandardize_coefficients(self._network)

    @property
    def _network(self) -> Network:
        check_is_fitted(self)
        assert isinstance(self.module_, Network)
        return self.module_

    def _needs_validation(self) -> bool:
        chooses_lam = not is_number(self._translate_arguments().get("lam", 0))
        stops_early = self.solver != "exact" and self.early_stopping
        return chooses_lam or stops_early or self.clip == "auto"

    def _store_attributes(self, result: FitResult) -> None:
        self.lam_ = result.hyperparameters["lam"]
        self.best_step_ = int(result.hyperparameters.get("best_step", 0))


@dataclass(repr=False, eq=False)
class _Penalized(_Polynomial):
    lam: Any = "auto"
    _: KW_ONLY
    penalty_factors: Any = None


@dataclass(repr=False, eq=False)
class OLS(ObjectiveRegressor, _Polynomial):
    """Minimizes the summed squared error; among equal fits, the one of least norm."""

    _name = "ols"


@dataclass(repr=False, eq=False)
class Ridge(ObjectiveRegressor, _Penalized):
    """Minimizes (summed squared error + lam |w|^2) / 2 on standardized terms."""

    _name = "ridge"


@dataclass(repr=False, eq=False)
class Lasso(ObjectiveRegressor, _Penalized):
    """Minimizes summed squared error / 2 + lam |w|_1 on standardized terms."""

    _name = "lasso"


@dataclass(repr=False, eq=False)
class ElasticNet(ObjectiveRegressor, _Penalized):
    """Minimizes summed squared error / 2 + lam (l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2)."""

    _name = "elasticnet"

    _: KW_ONLY
    l1_ratio: float = 0.5


@dataclass(repr=False, eq=False)
class Logistic(Classifier, _Penalized):
    """Minimizes the summed log loss + lam (l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2)."""

    _name = "logistic"

    _: KW_ONLY
    l1_ratio: float = 0.0
    class_weight: Any = None
