"""SAMME, SAMME.R and AdaBoost.R2: a fitted learner's error, its vote and the new row weights."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.compiled import compiled
from fitpath.solvers.exponentials import MIN_LOGIT, exponentiate

MIN_WEIGHT = 1e-100  # the square of a weight must not underflow


class BoostingAlgorithm(Protocol):
    """A variant of AdaBoost. A row's weight grows as exp(vote * the learner's loss on the row)."""

    @property
    def chance_error(self) -> float:
        """The error of random guessing."""

    def evaluate_learner(
        self, leaves: Ints, values: Floats, weights: Floats
    ) -> tuple[float, Floats]:
        """Return the learner's weighted error, and its loss on each row."""

    def compute_vote(self, error: float) -> float:
        """Return the vote for a weighted `error`, before the learning rate is applied."""

    def reweight(self, weights: Floats, losses: Floats, vote: float) -> float:
        """Update `weights` in place, and return the smallest factor over the largest."""


@dataclass(frozen=True)
class Samme:
    """Zhu, Zou, Rosset and Hastie's algorithm for learners that predict a class."""

    y: Floats
    present: Ints  # the classes that have rows

    @property
    def chance_error(self) -> float:
        return 1 - 1 / max(len(self.present), 2)

    def evaluate_learner(
        self, leaves: Ints, values: Floats, weights: Floats
    ) -> tuple[float, Floats]:
        is_wrong = np.empty(len(weights))
        return _compute_error_rate(leaves, values, self.y, weights, is_wrong), is_wrong

    def compute_vote(self, error: float) -> float:
        return math.log((1 - error) / error * max(len(self.present) - 1, 1))

    def reweight(self, weights: Floats, losses: Floats, vote: float) -> float:
        # Shrinking the correct rows, instead of growing the misclassified ones, cannot overflow.
        factor = math.exp(-vote)
        _rescale(weights, losses, factor)
        return factor


class SammeR(Samme):
    """Their algorithm for learners that predict log probabilities, which are summed."""

    def evaluate_learner(
        self, leaves: Ints, values: Floats, weights: Floats
    ) -> tuple[float, Floats]:
        error, _ = super().evaluate_learner(
            leaves, values.argmax(axis=1, keepdims=True).astype(float), weights
        )
        class_losses = values[:, self.present].mean(axis=1, keepdims=True) - values
        return error, class_losses.take(leaves * np.intp(values.shape[1]) + self.y.astype(np.intp))

    def compute_vote(self, error: float) -> float:
        return 1.0

    def reweight(self, weights: Floats, losses: Floats, vote: float) -> float:
        return _reweight_exponentially(weights, losses, vote)


@dataclass(frozen=True)
class R2:
    """Drucker's algorithm for regression: each row's error is divided by the largest."""

    y: Floats
    loss: str
    chance_error = 0.5

    def evaluate_learner(
        self, leaves: Ints, values: Floats, weights: Floats
    ) -> tuple[float, Floats]:
        losses = _compute_relative_errors(leaves, values, self.y)
        if self.loss == "square":
            losses *= losses
        elif self.loss == "exponential":
            losses = -np.expm1(-losses)
        return float(np.einsum("i,i", losses, weights)), losses

    def compute_vote(self, error: float) -> float:
        return math.log((1 - error) / error)

    def reweight(self, weights: Floats, losses: Floats, vote: float) -> float:
        return _reweight_exponentially(weights, losses, vote)


def _reweight_exponentially(weights: Floats, losses: Floats, vote: float) -> float:
    """Overwrites `losses` with the factors."""
    losses -= losses.max()
    losses *= vote
    if (lowest := losses.min()) >= MIN_LOGIT:  # the faster function's range
        exponentiate(losses[None])
    else:
        np.exp(losses, out=losses)
    _rescale(weights, losses, 0.0)
    return math.exp(lowest)


@compiled()
def _compute_relative_errors(leaves: Ints, values: Floats, y: Floats) -> Floats:
    errors, largest = np.empty(len(y)), 0.0
    for row in range(len(y)):
        errors[row] = abs(values[leaves[row], 0] - y[row])
        largest = errors[row] if errors[row] > largest else largest
    for row in range(len(y) if largest else 0):
        errors[row] /= largest
    return errors


@compiled(fastmath={"reassoc"})
def _compute_error_rate(
    leaves: Ints, values: Floats, y: Floats, weights: Floats, is_wrong: Floats
) -> float:
    for row in range(len(y)):
        is_wrong[row] = values[leaves[row], 0] != y[row]
    error = 0.0
    for row in range(len(y)):
        error += weights[row] * is_wrong[row]
    return error


@compiled(fastmath={"reassoc"})
def _rescale(weights: Floats, factors: Floats, min_factor: float) -> None:
    """Multiply `weights` by max(factors, min_factor), and normalise their sum to 1."""
    total = 0.0
    for row in range(len(weights)):
        weights[row] *= factors[row] if factors[row] > min_factor else min_factor
        total += weights[row]
    scale = 1 / total
    for row in range(len(weights)):
        weight = weights[row] * scale
        weights[row] = weight if weight > MIN_WEIGHT else MIN_WEIGHT
