"""The boosting loop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.ensemble import Ensemble
from fitpath.inference.errors import InputError
from fitpath.inference.learners import DecisionTrees, Estimators
from fitpath.settings.checks import require_choice
from fitpath.solvers.path import Status
from fitpath.solvers.sparse import Features
from fitpath.solvers.trees.algorithms import MIN_WEIGHT, R2, BoostingAlgorithm, Samme, SammeR
from fitpath.solvers.trees.grower import TreeGrower
from fitpath.solvers.trees.wrapped_learner import WrappedLearner

RECORDED_WEIGHT_ROUNDS = 5  # how many learners' row weights are kept for figures
PERFECT_ERROR = 1e-3  # replaces an error of 0, whose vote would be infinite


class LearnerFitter(Protocol):
    """Fits one weak learner after another, and keeps them."""

    def fit(self, weights: Floats) -> tuple[Ints, Floats]:
        """Fit under `weights` (rows,), and return each row's leaf index and the leaves' values."""

    def compute_importances(self, rounds: int) -> Floats:
        """Return the importances (rounds, inputs) of the first learners."""

    def build_module(self, rounds: int) -> DecisionTrees | Estimators:
        """Return the first `rounds` learners as a module."""


class AdaBoostSolver:
    """AdaBoost, a few rounds at a time.

    `classes` is 0 for regression; otherwise `y` holds class indices, and some classes may have no
    rows. Rows of weight 0 are excluded. `learner` creates a scikit-learn estimator to use in place
    of the built-in trees.
    """

    def __init__(
        self,
        x: Features,
        y: Floats,
        weight: Floats,
        *,
        classes: int,
        algorithm: str,
        learning_rate: float,
        max_depth: int,
        loss: str = "linear",
        learner: Callable[[], Any] | None = None,
        seed: int = 0,
    ) -> None:
        if x.shape[1] == 0:
            raise InputError("AdaBoost needs at least one input column.")
        self._has_weight = weight > 0
        if not self._has_weight.any():
            raise InputError("Every row has weight 0, so there is nothing to fit.")
        if not self._has_weight.all():
            x, y, weight = x[self._has_weight], y[self._has_weight], weight[self._has_weight]
        y, weight = np.array(y, np.float64), np.asarray(weight, np.float64) / weight.max()
        self._weights = np.maximum(weight / weight.sum(), MIN_WEIGHT)
        self._input_count, self.classes, self._learning_rate = x.shape[1], classes, learning_rate
        self._algorithm = _create_algorithm(y, classes, algorithm, loss)
        self.use_probabilities = use_probabilities = algorithm == "samme_r" and classes > 1
        self._learner: LearnerFitter = (
            TreeGrower(
                x,
                y,
                weight,
                class_count=classes,
                use_probabilities=use_probabilities,
                max_depth=max_depth,
                seed=seed,
            )
            if learner is None
            else WrappedLearner(
                learner,
                np.asarray(x),
                y,
                class_count=classes,
                use_probabilities=use_probabilities,
                seed=seed,
            )
        )
        self._errors: list[float] = []
        self._votes: list[float] = []
        self._first_weights: list[Floats] = []
        self.ended: Status | None = None

    @property
    def errors(self) -> Floats:
        """Each learner's weighted error, as (rounds,)."""
        return np.array(self._errors)

    @property
    def votes(self) -> Floats:
        """Each learner's weight in the ensemble, as (rounds,)."""
        return np.array(self._votes)

    @property
    def row_weights(self) -> Floats:
        """The current weight of each given row; they sum to 1."""
        weights = np.zeros(len(self._has_weight))
        weights[self._has_weight] = self._weights
        return weights

    @property
    def first_weights(self) -> Floats:
        """(up to 5 rounds, rows): the row weights under which those learners were fitted."""
        return np.array(self._first_weights).reshape(-1, len(self._has_weight))

    def advance(self, steps: int) -> RoundsPath:
        """Return the ensembles after each of the next `steps` rounds, or fewer if it ends."""
        start = len(self._votes)
        while self.ended is None and len(self._votes) < start + steps:
            self.ended = self._fit_round()
        return RoundsPath(self, start, len(self._votes))

    def compute_importances(self, rounds: int | None = None) -> Floats:
        """Return the vote-weighted mean (inputs,) of the normalised impurity decreases."""
        votes = self.votes[:rounds]
        return np.asarray(votes / votes.sum() @ self._learner.compute_importances(len(votes)))

    def build_module(self, rounds: int | None = None) -> Ensemble:
        """Return the ensemble so far, or that of its first `rounds`."""
        votes = self.votes[:rounds]
        return Ensemble(
            self._learner.build_module(len(votes)), votes, self._input_count, self.classes
        )

    def _fit_round(self) -> Status | None:
        algorithm, weights = self._algorithm, self._weights
        error, losses = algorithm.evaluate_learner(*self._learner.fit(weights), weights)
        if error <= 0:
            # This vote exceeds every other, and alone gives confident probabilities.
            self._record_round(
                error, algorithm.compute_vote(PERFECT_ERROR) + max(self._votes, default=0.0)
            )
            return Status.PERFECT
        if error >= algorithm.chance_error - 1e-12:
            if not self._votes and self.classes:
                raise InputError(
                    f"The first weak learner is no better than chance (its error is {error:.3g}), "
                    "so there is nothing to boost. Try deeper trees, with a larger max_depth."
                )
            if not self._votes:  # R2's limit of 0.5 is a convention, so keep the first learner
                self._record_round(error, 1.0)
            return Status.NO_BETTER_THAN_CHANCE
        vote = self._learning_rate * algorithm.compute_vote(error)
        self._record_round(error, vote)
        if algorithm.reweight(weights, losses, vote) < MIN_WEIGHT:
            return Status.WEIGHTS_COLLAPSED
        return None

    def _record_round(self, error: float, vote: float) -> None:
        if len(self._votes) < RECORDED_WEIGHT_ROUNDS:
            self._first_weights.append(self.row_weights)
        self._errors.append(error)
        self._votes.append(vote)


@dataclass(frozen=True)
class RoundsPath:
    """The ensembles after each of the rounds from `start` to `stop`."""

    booster: AdaBoostSolver
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def __getitem__(self, models: slice) -> RoundsPath:
        rounds = range(self.start, self.stop)[models]
        return RoundsPath(self.booster, rounds.start, rounds.stop)

    def compute_outputs(self, features: Features) -> Floats:
        if not self:
            return np.empty((0, len(features), max(self.booster.classes, 1)))
        return self.ensemble.staged(np.asarray(features), self.start)

    @cached_property
    def ensemble(self) -> Ensemble:
        """That of the last round."""
        return self.booster.build_module(self.stop)


def _create_algorithm(y: Floats, classes: int, algorithm: str, loss: str) -> BoostingAlgorithm:
    if not classes:
        require_choice("For regression, the algorithm", algorithm, ("r2",))
        require_choice("The loss", loss, ("linear", "square", "exponential"))
        return R2(y, loss)
    require_choice("For classes, the algorithm", algorithm, ("samme", "samme_r"))
    present = np.unique(y).astype(np.intp)
    if present[0] < 0 or present[-1] >= classes:
        raise InputError(f"Classes must be numbered from 0 to {classes - 1}.")
    return SammeR(y, present) if algorithm == "samme_r" and classes > 1 else Samme(y, present)
