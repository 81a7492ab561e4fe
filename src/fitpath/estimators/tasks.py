"""What regressors and classifiers add to an Estimator: their targets and their predictions."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets

from fitpath.estimators.base import Estimator
from fitpath.inference.arrays import Floats
from fitpath.inference.errors import InputError
from fitpath.inference.links import SoftmaxLink
from fitpath.reading.table import Table
from fitpath.settings.model import LOG_LINK_OBJECTIVES
from fitpath.trainers.objective import get_column_values


class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    """An estimator of a numeric target."""

    def predict(self, X: Any) -> Floats:
        """Return (rows,) predictions in the target's units."""
        x = self._parse_inputs(X)
        return self.predictor_.predict(x)

    def _encode_target(self, y: Any) -> Any:
        return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")


@dataclass(repr=False, eq=False)
class ObjectiveRegressor(Regressor):
    """A regressor with a choice of loss. `exposure` is the name or index of a column of X."""

    _: KW_ONLY
    objective: str = "squared"
    power: float = 1.5
    delta: Any = "auto"
    exposure: Any = None

    def _find_exposure(self, table: Table) -> int | None:
        if self.exposure is None:
            return None
        if self.objective not in LOG_LINK_OBJECTIVES:
            raise InputError(f"exposure needs an objective among {', '.join(LOG_LINK_OBJECTIVES)}.")
        values = get_column_values(
            "exposure", self._name_columns("exposure", {self.exposure: 1}), table, 0
        )
        index = int(values.argmax())
        if not (table.x[: len(table)][:, index] > 0).all():
            raise InputError(
                f"The exposure '{table.columns[index].name}' must be positive in every row."
            )
        return index

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.objective in LOG_LINK_OBJECTIVES
        return tags


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """An estimator of two or more classes."""

    def predict(self, X: Any) -> Any:
        """Return each row's most probable label."""
        indices = self._compute_logits(X).argmax(axis=1)
        return self.classes_[indices]

    def predict_proba(self, X: Any) -> Floats:
        """Return (rows, classes) probabilities, in the order of `classes_`."""
        x = self._parse_inputs(X)
        return self.predictor_.predict(x)

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of `predict_proba`."""
        return np.asarray(log_softmax(self._compute_logits(X), axis=1))

    def decision_function(self, X: Any) -> Floats:
        """Return logits that sum to 0 in each row; for two classes, the second's log odds."""
        return compute_margins(self._compute_logits(X))

    def _compute_logits(self, X: Any) -> Floats:
        x = self._parse_inputs(X)
        return self._scale_logits(self.predictor_.compute_outputs(x))

    def _translate_arguments(self) -> dict[str, Any]:
        keys = super()._translate_arguments()
        if isinstance(weights := keys.get("class_weight"), dict):  # trainers key them by index
            indices = {label: index for index, label in enumerate(self.classes_.tolist())}
            if unknown := [label for label in weights if label not in indices]:
                raise InputError(f"class_weight names {unknown[0]!r}, which is not a class of y.")
            keys["class_weight"] = {indices[label]: weight for label, weight in weights.items()}
        return keys

    def _scale_logits(self, outputs: Floats) -> Floats:
        link = self.predictor_.response.link
        assert isinstance(link, SoftmaxLink)
        return outputs * link.inverse_temperature

    def _encode_target(self, y: Any) -> Any:
        check_classification_targets(y)
        self.classes_, indices = np.unique(y, return_inverse=True)
        self.n_classes_ = len(self.classes_)
        return indices


def compute_margins(logits: Floats) -> Floats:
    """Map (rows, classes) `logits` to the values of `decision_function`."""
    if logits.shape[1] == 2:
        return logits[:, 1] - logits[:, 0]
    return np.asarray(logits - logits.mean(axis=1, keepdims=True))
