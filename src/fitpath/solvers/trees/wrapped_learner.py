"""Any scikit-learn estimator that takes sample weights, as the weak learner."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.errors import InputError
from fitpath.inference.learners import Estimators, predict_with_estimator


class WrappedLearner:
    """A `LearnerFitter` that fits a new estimator to the same rows under each round's weights."""

    def __init__(
        self,
        create_estimator: Callable[[], Any],
        x: Floats,
        y: Floats,
        *,
        class_count: int,
        use_probabilities: bool,
        seed: int,
    ) -> None:
        self._template = _validate_estimator(create_estimator(), class_count, use_probabilities)
        self._x, self._y = x, y.astype(np.int64) if class_count else y
        self._task = class_count, use_probabilities
        self._random = np.random.default_rng(seed)
        self._fitted: list[Any] = []

    def fit(self, weights: Floats) -> tuple[Ints, Floats]:
        from sklearn.base import clone

        estimator = clone(self._template, safe=False)
        for key in sorted(getattr(estimator, "get_params", dict)()):
            if key.rpartition("__")[2] == "random_state":
                estimator.set_params(**{key: int(self._random.integers(2**31))})
        # Weights that summed to 1 would multiply the estimator's penalty by the row count.
        estimator.fit(self._x, self._y, sample_weight=weights / weights.mean())
        self._fitted.append(estimator)
        values = predict_with_estimator(estimator, self._x, *self._task)
        return np.arange(len(values), dtype=np.uint32), values

    def compute_importances(self, rounds: int) -> Floats:
        zeros = np.zeros(self._x.shape[1])
        importances = [
            getattr(fitted, "feature_importances_", zeros) for fitted in self._fitted[:rounds]
        ]
        return np.nan_to_num(np.array(importances, np.float64), posinf=0.0, neginf=0.0)

    def build_module(self, rounds: int) -> Estimators:
        return Estimators(self._fitted[:rounds], *self._task)


def _validate_estimator(estimator: Any, class_count: int, use_probabilities: bool) -> Any:
    from sklearn.base import is_classifier, is_regressor
    from sklearn.utils.validation import has_fit_parameter

    name = type(estimator).__name__
    if not has_fit_parameter(estimator, "sample_weight"):
        raise InputError(
            f"{name} takes no sample weights, so it cannot be boosted. "
            "Choose a learner whose fit has a sample_weight argument."
        )
    is_other_task = is_regressor if class_count else is_classifier
    if hasattr(estimator, "__sklearn_tags__") and is_other_task(estimator):
        required_kind = "classifier" if class_count else "regressor"
        raise InputError(
            f"This target needs a {required_kind} as the weak learner, which {name} is not."
        )
    if use_probabilities and not hasattr(estimator, "predict_proba"):
        raise InputError(
            f"samme_r needs probabilities, but {name} has no predict_proba. "
            "Use the algorithm samme, or another learner."
        )
    return estimator
