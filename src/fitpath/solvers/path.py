"""The protocols and result types of all solvers."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol, Self

import numpy as np

from fitpath.inference.arrays import Floats
from fitpath.solvers.duality import TOLERANCE
from fitpath.solvers.sparse import Features


class Status(StrEnum):
    """Why a fit ended. The values are stored in runs."""

    CONVERGED = "converged"
    STOPPED_EARLY = "stopped early"
    NOT_CONVERGED = "did not converge"
    ALL_ROUNDS = "used all rounds"
    PERFECT = "stopped at a perfect learner"
    NO_BETTER_THAN_CHANCE = "stopped at a learner no better than chance"
    WEIGHTS_COLLAPSED = "stopped as the row weights collapsed"
    NOT_REFITTED = "not refitted"  # a saved model that was only scored


class ModelPath(Protocol):
    """A sequence of models."""

    def __len__(self) -> int: ...

    def __getitem__(self, models: slice, /) -> ModelPath: ...

    def compute_outputs(self, features: Features) -> Floats:
        """Return (models, rows, outputs): one output for regression, or a logit for each class."""


class IterativeSolver(Protocol):
    """A fit that proceeds step by step. How the steps are grouped into calls changes nothing."""

    @property
    def ended(self) -> Status | None:
        """Why no further step can be taken, or None."""

    def advance(self, steps: int) -> ModelPath:
        """Return the models after each of the next `steps`: fewer, or none, if the fit ends."""


@dataclass(frozen=True)
class LinearPath:
    """Linear models on standardised terms. Two classes share one output, the second's logit."""

    weights: Floats  # (models, outputs, terms)
    intercepts: Floats  # (models, outputs)
    logistic: bool = False

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, models: slice) -> LinearPath:
        return LinearPath(self.weights[models], self.intercepts[models], self.logistic)

    def compute_outputs(self, features: Features) -> Floats:
        model_count, output_count, term_count = self.weights.shape
        flat = self.weights.reshape(model_count * output_count, term_count) @ features.T
        flat += self.intercepts.reshape(-1, 1)
        values = flat.reshape(model_count, output_count, len(features))
        if self.logistic and output_count == 1:
            values = np.concatenate([np.zeros_like(values), values], axis=1)
        return values.transpose(0, 2, 1)


@dataclass(frozen=True)
class ExactPath:
    """The optima for a decreasing sequence of `lams`."""

    lams: Floats
    models: LinearPath
    gaps: Floats  # relative duality gaps; zero where the solution has a closed form
    converged: bool = True

    @classmethod
    def from_weights(cls, lams: Floats, weights: Floats, intercept: float, gaps: Floats) -> Self:
        """Create the path of one output's `weights` (lams, terms), which share an `intercept`."""
        models = LinearPath(weights[:, None], np.full((len(lams), 1), intercept))
        return cls(lams, models, gaps, converged=bool((gaps <= TOLERANCE).all()))

    @property
    def coefficients(self) -> Floats:
        """The weights as (lams, terms), for models of one output."""
        return self.models.weights[:, 0]
