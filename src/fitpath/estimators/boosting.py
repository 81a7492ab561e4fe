"""AdaBoost, under scikit-learn's argument and attribute names."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_is_fitted

from fitpath.estimators.base import Estimator
from fitpath.estimators.tasks import Classifier, Regressor, compute_margins
from fitpath.inference.arrays import Floats
from fitpath.inference.ensemble import Ensemble
from fitpath.trainers import FitResult

STAGE_CELLS = 1 << 23


@dataclass(repr=False, eq=False)
class _AdaBoost(Estimator):
    """With `early_stopping`, the folds of `cv` choose how many of the rounds to keep."""

    _name = "adaboost"

    estimator: Any = None
    _: KW_ONLY
    n_estimators: Any = 50
    learning_rate: float = 1.0
    early_stopping: bool = False
    cv: Any = 5
    metric: str = "auto"
    rule: str = "min"
    random_state: Any = None

    @property
    def estimators_(self) -> list[WeakLearner]:
        return [WeakLearner(self, index) for index in range(len(self._ensemble))]

    def staged_predict(self, X: Any) -> Iterator[Any]:
        raise NotImplementedError

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        compute_score = accuracy_score if self.predictor_.classes else r2_score
        return (
            compute_score(y, predictions, sample_weight=sample_weight)
            for predictions in self.staged_predict(X)
        )

    @property
    def _ensemble(self) -> Ensemble:
        check_is_fitted(self)
        assert isinstance(self.module_, Ensemble)
        return self.module_

    def _encode_inputs(self, X: Any) -> Floats:
        x = self._parse_inputs(X)
        return self.predictor_.encoding.apply(x)

    def _iter_stages(self, X: Any) -> Iterator[Floats]:
        features, ensemble = self._encode_inputs(X), self._ensemble
        size = max(1, STAGE_CELLS // (len(features) * max(1, len(self.predictor_.classes))))
        for start in range(0, len(ensemble), size):
            yield from ensemble.staged(features, start, start + size)

    def _translate_arguments(self) -> dict[str, Any]:
        keys = super()._translate_arguments()
        keys["algorithm"] = str(keys["algorithm"]).lower().replace(".", "_")  # as in SAMME.R
        keys["learner"] = None if self.estimator is None else partial(clone, self.estimator)
        return keys

    def _store_attributes(self, result: FitResult) -> None:
        explanation = result.explain()
        rounds = explanation.rounds
        assert rounds is not None
        # As in scikit-learn, rounds that were not taken have no vote and an error of 1.
        padding = 0, 0 if self.n_estimators == "auto" else self.n_estimators - len(rounds.votes)
        self.estimator_weights_ = np.pad(rounds.votes, padding)
        self.estimator_errors_ = np.pad(rounds.errors, padding, constant_values=1)
        importances = explanation.importances
        self.feature_importances_ = (
            np.zeros(self.n_features_in_) if importances is None else importances
        )


@dataclass(frozen=True)
class WeakLearner:
    """One round's learner."""

    ensemble_estimator: _AdaBoost
    index: int

    def predict(self, X: Any) -> Any:
        ensemble_estimator = self.ensemble_estimator
        predictions = ensemble_estimator._ensemble.predict_each_learner(
            ensemble_estimator._encode_inputs(X), self.index + 1
        )[-1]
        return (
            ensemble_estimator.classes_[predictions.astype(int)]
            if ensemble_estimator.predictor_.classes
            else predictions
        )


@dataclass(repr=False, eq=False)
class AdaBoostClassifier(Classifier, _AdaBoost):
    """SAMME or SAMME.R, on built-in trees or on any `estimator` that takes sample weights."""

    _: KW_ONLY
    max_depth: int = 1
    algorithm: str = "samme"

    def staged_predict(self, X: Any) -> Iterator[Any]:
        return (self.classes_[logits.argmax(axis=1)] for logits in self._iter_stages(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Floats]:
        return (self.predictor_.response.predict(logits) for logits in self._iter_stages(X))

    def staged_decision_function(self, X: Any) -> Iterator[Floats]:
        return (compute_margins(self._scale_logits(logits)) for logits in self._iter_stages(X))


@dataclass(repr=False, eq=False)
class AdaBoostRegressor(Regressor, _AdaBoost):
    """AdaBoost.R2, whose prediction is the weighted median of its learners'."""

    _: KW_ONLY
    max_depth: int = 3
    algorithm: str = "r2"
    loss: str = "linear"

    def staged_predict(self, X: Any) -> Iterator[Any]:
        return (outputs[:, 0] for outputs in self._iter_stages(X))
