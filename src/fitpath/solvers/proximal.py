"""The accelerated proximal gradient step (FISTA with restarts) that both descents take."""

from dataclasses import dataclass

import numpy as np

from fitpath.inference.arrays import Floats
from fitpath.inference.compiled import compiled
from fitpath.inference.penalties import Penalty

FASTMATH = {"reassoc", "contract", "nsz"}  # allows sums to be vectorised


@dataclass(frozen=True)
class ProximalStepConfig:
    """Descent on (summed loss + lam * penalty) / total weight, with learning rate `rate`."""

    lam: float
    penalty: Penalty
    rate: float
    momentum: bool

    def compute_shrinkage(self, total_weight: float, term_count: int) -> Floats:
        """Return the rows `lower`, `upper` and `decay` of one proximal step, as (3, term_count)."""
        shrinkage = np.empty((3, term_count))
        size = self.rate * self.lam / total_weight
        shrinkage[0], shrinkage[1], shrinkage[2] = self.penalty.kernel.compute_shrinkage(size)
        return shrinkage


def compute_max_stable_rate(curvature: float, momentum: bool) -> float:
    """Return the rate above which descent diverges, for the mean loss's largest `curvature`."""
    return (4 / 3 if momentum else 2) / curvature


@compiled(fastmath=FASTMATH, inline="always")
def take_proximal_step(
    state: Floats, inertia: float, gradient: Floats, rate: float, shrinkage: Floats, momentum: bool
) -> tuple[float, float]:
    """Update `state` in place, and return the new `inertia` and the largest change of a weight.

    `state` (2, weights) holds the weights and the look-ahead point at which `gradient` was taken.
    `inertia` is FISTA's t, which starts at 1. `shrinkage` is that of `compute_shrinkage`.
    """
    largest_change = ascent = 0.0
    for j in range(len(gradient)):
        updated = state[1, j] - rate * gradient[j]
        updated -= max(shrinkage[0, j], min(shrinkage[1, j], updated))
        updated *= shrinkage[2, j]
        largest_change = max(largest_change, abs(updated - state[1, j]))
        ascent += (state[1, j] - updated) * (updated - state[0, j])
        state[1, j] = updated - state[0, j]
        state[0, j] = updated
    extrapolation = 0.0
    if momentum and ascent <= 0:  # Nesterov's momentum restarts when it opposes the gradient step
        next_inertia = (1 + np.sqrt(1 + 4 * inertia * inertia)) / 2
        extrapolation, inertia = (inertia - 1) / next_inertia, next_inertia
    else:
        inertia = 1.0
    for j in range(len(gradient)):
        state[1, j] = state[0, j] + extrapolation * state[1, j]
    return inertia, largest_change
