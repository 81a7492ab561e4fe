"""Losses: each is a torch module for autograd, with the same formulas in NumPy for the solvers.

A regression loss is half the unit deviance, so it is zero where the prediction equals the target.
"""

import numpy as np
import torch
from torch import Tensor, nn

from fitpath.inference.arrays import Floats, Mask
from fitpath.inference.errors import InputError
from fitpath.inference.links import MAX_EXPONENT, IdentityLink, Link, LogLink, SoftmaxLink
from fitpath.solvers.class_priors import compute_class_logits

IRLS_FRACTION = 0.1  # with less, Newton stalls where delta is far below most errors


class Loss(nn.Module):
    """A convex function of one row's outputs and target."""

    link: Link
    default_metric: str
    class_count: int = 0  # 0 for regression
    max_curvature: float | None = None  # a global bound on the second derivative

    def forward(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Return each row's loss, for `outputs` (rows, 1) or (rows, classes) and float `y`."""
        raise NotImplementedError

    def fit_null_model(self, y: Floats, weight: Floats, offset: Floats | None = None) -> Floats:
        """Return the optimal intercept of each fitted output; the arguments are (rows,)."""
        raise NotImplementedError

    def find_identifiable_outputs(self, y: Floats) -> Mask:
        """Return the mask of the fitted outputs whose intercept has a finite optimum.

        Solvers leave the other outputs at the null model.
        """
        return np.ones(1, dtype=bool)

    def compute_losses(self, outputs: Floats, y: Floats) -> Floats:
        """Return `forward` in NumPy, of shape (rows,)."""
        raise NotImplementedError

    def compute_gradient_hessian(self, outputs: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Return each loss's first and second derivatives with respect to each output.

        Both are (rows,) for regression, whose `outputs` are (rows,) or (rows, 1), and otherwise
        (rows, classes).
        """
        raise NotImplementedError


class LogLoss(Loss):
    """The cross-entropy of `class_count` logits; `y` holds class indices."""

    link = SoftmaxLink()
    default_metric = "log_loss"

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.class_count = class_count
        self.max_curvature = 1 / 4 if class_count == 2 else 1 / 2

    def forward(self, outputs: Tensor, y: Tensor) -> Tensor:
        return nn.functional.cross_entropy(outputs, y.long(), reduction="none")

    def fit_null_model(self, y: Floats, weight: Floats, offset: Floats | None = None) -> Floats:
        if offset is not None:
            raise ValueError("LogLoss does not support an offset.")
        return compute_class_logits(y, weight, self.class_count)

    def find_identifiable_outputs(self, y: Floats) -> Mask:
        counts = np.bincount(y.astype(int), minlength=self.class_count)
        return ((counts > 0) & (counts < len(y)))[1 if self.class_count == 2 else 0 :]

    def compute_losses(self, outputs: Floats, y: Floats) -> Floats:
        target_logits = outputs[np.arange(len(y)), y.astype(int)]
        return np.asarray(np.logaddexp.reduce(outputs, axis=1) - target_logits)

    def compute_gradient_hessian(self, outputs: Floats, y: Floats) -> tuple[Floats, Floats]:
        probabilities = self.link.invert(outputs)
        indicators = y[:, None] == np.arange(self.class_count)
        return probabilities - indicators, probabilities * (1 - probabilities)


class RegressionLoss(Loss):
    """A loss of one output. `domain` describes the valid targets, for error messages."""

    link: Link = IdentityLink()
    default_metric = "deviance"
    domain = "finite"

    def compute_derivatives(self, outputs: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the loss less `compute_constant(y)`, and its first and second derivatives."""
        raise NotImplementedError

    def compute_constant(self, y: Floats) -> Floats:
        """Return the part of each loss that no output changes, which a fit computes only once."""
        return np.zeros_like(y)

    def stabilize_curvatures(self, curvatures: Floats, outputs: Floats, y: Floats) -> Floats:
        """Return the second derivatives `curvatures`, made positive for Newton's method."""
        return curvatures

    def compute_losses(self, outputs: Floats, y: Floats) -> Floats:
        return self.compute_derivatives(outputs.reshape(y.shape), y)[0] + self.compute_constant(y)

    def compute_gradient_hessian(self, outputs: Floats, y: Floats) -> tuple[Floats, Floats]:
        return self.compute_derivatives(outputs.reshape(y.shape), y)[1:]

    def compute_deviance(self, predictions: Floats, y: Floats) -> Floats:
        """Return the unit deviances of `predictions` (..., rows), which are in the unit of `y`."""
        return 2 * self.compute_derivatives(predictions, y)[0]

    def find_invalid_targets(self, y: Floats) -> Mask:
        """Return the mask of the targets that lie outside `domain`."""
        return np.asarray(~np.isfinite(y))


class SquaredLoss(RegressionLoss):
    """Half the squared error."""

    default_metric = "rmse"
    max_curvature = 1.0

    def forward(self, outputs: Tensor, y: Tensor) -> Tensor:
        return (outputs[:, 0] - y).square() / 2

    def fit_null_model(self, y: Floats, weight: Floats, offset: Floats | None = None) -> Floats:
        return np.array([np.average(y if offset is None else y - offset, weights=weight)])

    def compute_derivatives(self, outputs: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        errors = outputs - y
        return errors**2 / 2, errors, np.ones_like(errors)

    def compute_deviance(self, predictions: Floats, y: Floats) -> Floats:
        return (predictions - y) ** 2


class HuberLoss(RegressionLoss):
    """Half the squared error up to `delta`, in the target's unit, and linear beyond it."""

    max_curvature = 1.0

    def __init__(self, delta: float) -> None:
        super().__init__()
        if not 0 < delta < np.inf:
            raise InputError(f"Huber's delta must be positive and finite, not {delta}.")
        self.delta = float(delta)

    def forward(self, outputs: Tensor, y: Tensor) -> Tensor:
        return nn.functional.huber_loss(outputs[:, 0], y, reduction="none", delta=self.delta)

    def fit_null_model(self, y: Floats, weight: Floats, offset: Floats | None = None) -> Floats:
        from scipy.optimize import brentq

        targets = y if offset is None else y - offset

        def compute_slope(intercept: float) -> float:
            return float((intercept - targets).clip(-self.delta, self.delta) @ weight)

        bracket = targets.min() - self.delta, targets.max() + self.delta
        return np.array([brentq(compute_slope, *bracket, xtol=1e-14 * self.delta, maxiter=2000)])

    def compute_derivatives(self, outputs: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        errors = outputs - y
        clipped = errors.clip(-self.delta, self.delta)
        return clipped * (errors - clipped / 2), clipped, (clipped == errors).astype(float)

    def stabilize_curvatures(self, curvatures: Floats, outputs: Floats, y: Floats) -> Floats:
        return np.maximum(curvatures, IRLS_FRACTION * self.compute_irls_weights(outputs, y))

    def compute_irls_weights(self, outputs: Floats, y: Floats) -> Floats:
        """Return the weights of iteratively reweighted least squares: gradient over error."""
        return np.asarray(self.delta / np.maximum(np.abs(outputs - y), self.delta))


class TweedieLoss(RegressionLoss):
    """Half the deviance for a variance of mean^power, with a log link.

    `power` is from 1 (Poisson) to 2 (gamma), the range in which the loss is convex.
    """

    link = LogLink()

    def __init__(self, power: float) -> None:
        super().__init__()
        if not 1 <= power <= 2:
            raise InputError(f"Tweedie's power must be from 1 (Poisson) to 2 (gamma), not {power}.")
        self.power = float(power)
        self.domain = "positive" if power == 2 else "non-negative"

    def forward(self, outputs: Tensor, y: Tensor) -> Tensor:
        eta, power = outputs[:, 0], self.power
        if power == 1:
            return eta.exp() - y * eta + torch.xlogy(y, y) - y
        if power == 2:
            return y * (-eta).exp() + eta - y.log() - 1
        rising, falling = ((2 - power) * eta).exp(), y * ((1 - power) * eta).exp()
        constant = y ** (2 - power) / ((1 - power) * (2 - power))
        return rising / (2 - power) + falling / (power - 1) + constant

    def fit_null_model(self, y: Floats, weight: Floats, offset: Floats | None = None) -> Floats:
        offset = np.zeros_like(y) if offset is None else offset
        rising, falling = self._compute_exponentials(offset, y)
        # Targets that are all zero count as half a row's event, which keeps the intercept finite.
        return np.log([(falling @ weight or weight.mean() / 2) / (rising @ weight)])

    def find_identifiable_outputs(self, y: Floats) -> Mask:
        return np.array([y.any()])

    def compute_derivatives(self, outputs: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        rising, falling = self._compute_exponentials(outputs, y)
        power = self.power
        if power == 1:
            return rising - y * outputs, rising - y, rising
        if power == 2:
            return falling + outputs, 1 - falling, falling
        losses = rising / (2 - power) + falling / (power - 1)
        return losses, rising - falling, (2 - power) * rising + (power - 1) * falling

    def compute_constant(self, y: Floats) -> Floats:
        if self.power == 1:
            return y * np.log(np.where(y > 0, y, 1.0)) - y
        if self.power == 2:
            return -np.log(y) - 1
        return np.asarray(y ** (2 - self.power) / ((1 - self.power) * (2 - self.power)))

    def compute_deviance(self, predictions: Floats, y: Floats) -> Floats:
        outputs = np.log(np.maximum(predictions, np.exp(-MAX_EXPONENT)))
        losses = self.compute_derivatives(outputs, y)[0] + self.compute_constant(y)
        return 2 * np.maximum(losses, 0.0)

    def find_invalid_targets(self, y: Floats) -> Mask:
        return super().find_invalid_targets(y) | (y <= 0 if self.power == 2 else y < 0)

    def _compute_exponentials(self, outputs: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Return mean^(2 - power) and y * mean^(1 - power), whose difference is the gradient."""
        eta, power = outputs.clip(-MAX_EXPONENT, MAX_EXPONENT), self.power
        rising = np.ones_like(eta) if power == 2 else np.exp((2 - power) * eta)
        return rising, y if power == 1 else y * np.exp((1 - power) * eta)


class PoissonLoss(TweedieLoss):
    """Half the Poisson deviance, for counts and rates."""

    def __init__(self) -> None:
        super().__init__(1)


class GammaLoss(TweedieLoss):
    """Half the gamma deviance, for positive amounts whose error is proportional to their size."""

    def __init__(self) -> None:
        super().__init__(2)
