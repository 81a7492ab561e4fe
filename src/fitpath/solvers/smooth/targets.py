"""A loss summed over weighted rows, as a function of their outputs.

Arrays over rows are (outputs, rows), so that sums over the classes read contiguous memory.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fitpath.inference.arrays import Floats, Mask
from fitpath.solvers.class_priors import compute_class_totals
from fitpath.solvers.exponentials import apply_sigmoid, apply_softmax
from fitpath.solvers.losses import Loss, RegressionLoss

ALL_ROWS = slice(None)


class Scales(NamedTuple):
    """Magnitudes of sums over the rows, in the target's unit, which set their rounding errors."""

    loss: float
    gradient: float
    curvature: float
    max_gap_divisor: float = np.inf  # keeps outliers' large losses from making any gap look small


class ClassTargets:
    """The log loss of class indices `y`. Classes that are not `included` must have no rows."""

    def __init__(self, y: Floats, weight: Floats, loss: Loss, included: Mask | None = None) -> None:
        included = np.ones(loss.class_count, dtype=bool) if included is None else included
        self.weight, self.loss, self._y = np.ascontiguousarray(weight, np.float64), loss, y
        self.labels = (included.cumsum() - 1)[y.astype(int)]  # indices into the included classes
        total = float(weight.sum())
        self.scales = Scales(total, total, total)
        # With two classes, the first has no output: its logit is zero.
        self.fitted = slice(1 if loss.class_count == 2 else 0, None)

    @cached_property
    def null_intercepts(self) -> Floats:
        """The intercepts of the class priors, centred on the classes that have rows."""
        logits = np.log(compute_class_totals(self._y, self.weight, self.loss.class_count))
        is_binary = self.loss.class_count == 2
        logits -= logits[0] if is_binary else logits[np.unique(self._y).astype(int)].mean()
        return logits[self.fitted]

    def evaluate(self, outputs: Floats, rows: slice = ALL_ROWS) -> tuple[float, Floats, Floats]:
        """Return the loss of `rows`, its gradient in `outputs` (overwritten), and probabilities."""
        labels, weight = self.labels[rows], self.weight[rows]
        if self.loss.class_count == 2:
            probabilities, residuals = np.empty((2, len(labels))), outputs
            losses = apply_sigmoid(outputs[0], labels, weight, probabilities)
        else:
            probabilities, residuals = outputs, np.empty(outputs.shape)
            losses = apply_softmax(outputs, labels, weight, residuals)
        return float(np.dot(losses, weight)), residuals, probabilities

    def compute_curvatures(self, probabilities: Floats) -> Floats:
        """Return each unweighted loss's second derivative in each fitted output."""
        curvatures = 1 - probabilities[self.fitted]
        curvatures += 1e-16  # 1 - p can round to zero
        curvatures *= probabilities[self.fitted]
        return curvatures


class RegressionTargets:
    """A regression loss of `y`, whose one output has `offset` (rows,) added to it."""

    def __init__(
        self, y: Floats, weight: Floats, loss: RegressionLoss, offset: Floats | None
    ) -> None:
        self.weight, self.loss, self._y, self._offset = weight, loss, y, offset

    @cached_property
    def null_intercepts(self) -> Floats:
        """The optimal intercept, as (1,), of a model without terms."""
        return self.loss.fit_null_model(self._y, self.weight, self._offset)

    @cached_property
    def scales(self) -> Scales:
        """The magnitudes at the null model."""
        outputs = self._add_offset(np.full((1, len(self._y)), self.null_intercepts))
        losses, gradients, curvatures = self.loss.compute_derivatives(outputs, self._y)
        curvatures = self.loss.stabilize_curvatures(curvatures, outputs, self._y)
        magnitudes = np.abs(losses) + np.abs(self._constants) + np.abs(gradients * outputs)
        slopes = np.abs(gradients) + curvatures * np.abs(outputs)
        losses += self._constants
        winsorized = np.minimum(losses, np.quantile(losses, 0.9))
        by_row = magnitudes, slopes, curvatures, winsorized
        return Scales(*(float(values @ self.weight) for values in by_row))

    @cached_property
    def _constants(self) -> Floats:
        return self.loss.compute_constant(self._y)

    def evaluate(self, outputs: Floats, rows: slice = ALL_ROWS) -> tuple[float, Floats, Floats]:
        """Return the loss of `rows`, its gradient in `outputs` (overwritten), and curvatures."""
        totals, y, weight = self._add_offset(outputs, rows), self._y[rows], self.weight[rows]
        losses, gradients, curvatures = self.loss.compute_derivatives(totals, y)
        curvatures = self.loss.stabilize_curvatures(curvatures, totals, y)
        losses += self._constants[rows]
        return float(np.dot(losses, weight)), (gradients * weight)[None], curvatures[None]

    def compute_curvatures(self, curvatures: Floats) -> Floats:
        """Return each unweighted loss's second derivative, which `evaluate` has computed."""
        return curvatures

    def _add_offset(self, outputs: Floats, rows: slice = ALL_ROWS) -> Floats:
        if self._offset is not None:
            outputs += self._offset[rows]
        return np.asarray(outputs[0])


type Targets = ClassTargets | RegressionTargets


def create_targets(
    y: Floats, weight: Floats, loss: Loss, offset: Floats | None, included: Mask | None = None
) -> Targets:
    """Create the targets that suit `loss`. `included` applies only to classes."""
    if isinstance(loss, RegressionLoss):
        return RegressionTargets(y, weight, loss, offset)
    if offset is not None:
        raise ValueError(f"{type(loss).__name__} does not support an offset.")
    return ClassTargets(y, weight, loss, included)
