"""Full-batch proximal gradient descent for the smooth losses, whose gradients read the rows."""

from dataclasses import replace

import numpy as np

from fitpath.inference.arrays import Floats
from fitpath.solvers.losses import Loss
from fitpath.solvers.path import LinearPath, Status
from fitpath.solvers.proximal import ProximalStepConfig, take_proximal_step
from fitpath.solvers.smooth.objective import SmoothObjective
from fitpath.solvers.smooth.targets import create_targets
from fitpath.solvers.sparse import Features

TOLERANCE = 1e-6  # of step / rate, relative to the first gradient
MAX_RATE_GROWTH = 1.05  # in one step
SAFETY_FACTOR = 0.8  # an adaptive rate's fraction of what the last step's curvature allows


class SmoothDescent:
    """An `IterativeSolver` that starts from the null model. Its outputs exclude `offset` (rows,).

    Where `loss.max_curvature` exists, `config.rate` must be stable, and an `adaptive` rate never
    falls below it. Otherwise it is only a first rate, which backtracking lowers as required; the
    rate then recovers, and exceeds `config.rate` only if it is `adaptive`.
    """

    def __init__(
        self,
        x: Features,
        y: Floats,
        weight: Floats,
        loss: Loss,
        config: ProximalStepConfig,
        adaptive: bool,
        offset: Floats | None = None,
    ) -> None:
        self._objective = SmoothObjective(x, create_targets(y, weight, loss, offset), copy=True)
        intercepts = loss.fit_null_model(y, weight, offset)
        self._is_trainable = loss.find_identifiable_outputs(y)
        self._config, self._total_weight = config, float(weight.sum())
        self._initial_rate, self._adaptive = config.rate, adaptive
        self._backtracks = loss.max_curvature is None

        model = np.vstack([intercepts, np.zeros((x.shape[1], len(intercepts)))])
        self._shape, self._state, self._inertia = model.shape, np.array([model.ravel()] * 2), 1.0
        self._shrinkage = np.zeros((3, *model.shape))
        self._shrinkage[2] = 1.0  # these values stay for the intercepts, which are not penalised
        self._gradient = self._compute_gradient(self._state[1])
        scale = self._objective.targets.scales.gradient / self._total_weight
        self._min_gradient = TOLERANCE * np.abs(self._gradient).max() + 1e-15 * scale
        self.ended: Status | None = None

    def advance(self, steps: int) -> LinearPath:
        """Return the models after each of the next `steps`, or fewer if descent converges."""
        iterates = list[Floats]()
        while len(iterates) < steps and not self.ended:
            self._take_step()
            iterates.append(self._state[0].copy())
        models = np.reshape(iterates, (-1, *self._shape))
        logistic = self._objective.targets.loss.class_count > 0
        return LinearPath(models[:, 1:].transpose(0, 2, 1).copy(), models[:, 0], logistic)

    def _take_step(self) -> None:
        look_ahead, gradient = self._state[1], self._gradient
        while True:
            state, inertia, change = self._propose_step()
            if change <= self._min_gradient * self._config.rate:
                self._state, self.ended = state, Status.CONVERGED
                return
            if not self._backtracks:
                break
            # For a convex loss, this condition implies that the step does not raise the objective.
            step, end_gradient = state[0] - look_ahead, self._compute_gradient(state[0])
            curvature = step @ (end_gradient - gradient) / (step @ step)
            if curvature * self._config.rate <= 1:
                break
            self._set_rate(self._config.rate / 2)

        self._state, self._inertia = state, inertia
        is_evaluated = self._backtracks and np.array_equal(*state)
        self._gradient = end_gradient if is_evaluated else self._compute_gradient(state[1])
        if self._backtracks:
            grown = MAX_RATE_GROWTH * self._config.rate
            self._set_rate(grown if self._adaptive else min(grown, self._initial_rate))
        elif self._adaptive:
            self._adapt_rate(state[1] - look_ahead, self._gradient - gradient)

    def _propose_step(self) -> tuple[Floats, float, float]:
        """Return the next state, its inertia, and the largest change of a weight."""
        config, state = self._config, self._state.copy()
        by_term = config.compute_shrinkage(self._total_weight, self._shape[0] - 1)
        self._shrinkage[:, 1:] = by_term[:, :, None]
        arguments = self._gradient, config.rate, self._shrinkage.reshape(3, -1), config.momentum
        return state, *take_proximal_step(state, self._inertia, *arguments)

    def _adapt_rate(self, step: Floats, gradient_change: Floats) -> None:
        """The initial rate suits the loss's largest curvature, and most rows have far less.

        The gradient's change over a step measures the curvature. A direction that starts to
        oscillate soon dominates that change, and so lowers the rate again.
        """
        rate = MAX_RATE_GROWTH * self._config.rate
        if squared_change := gradient_change @ gradient_change:
            rate = min(rate, float(SAFETY_FACTOR * (step @ gradient_change) / squared_change))
        self._set_rate(max(self._initial_rate, rate))

    def _set_rate(self, rate: float) -> None:
        self._config = replace(self._config, rate=float(rate))

    def _compute_gradient(self, parameters: Floats) -> Floats:
        """Return the mean loss's gradient, flattened as `parameters` are."""
        model = parameters.reshape(self._shape).T
        gradient = self._objective.evaluate(model, is_parallel=True).gradient
        return np.ravel(gradient.T * self._is_trainable) / self._total_weight
