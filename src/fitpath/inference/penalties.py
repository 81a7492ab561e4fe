"""Penalties on a linear model's weights, as torch modules."""

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from .arrays import Floats
from .elastic_net import ElasticNetKernel


class Penalty(nn.Module):
    """A convex function of a weight matrix of shape (outputs, terms).

    Autograd trains on the torch methods. The NumPy solvers take the same value and proximal step,
    and the duality gap, from `kernel`.
    """

    kernel: ElasticNetKernel

    @property
    def l1_ratio(self) -> float:
        """The L1 norm's fraction of the penalty: 0 for ridge and 1 for the lasso."""
        return self.kernel.l1_ratio

    def forward(self, weight: Tensor) -> Tensor:
        """Return the penalty of a feasible `weight`, as a scalar."""
        raise NotImplementedError

    def prox(self, weight: Tensor, size: float) -> Tensor:
        """Return the minimiser of size * penalty + half the squared distance from `weight`."""
        raise NotImplementedError

    def project(self, weight: Tensor) -> Tensor:
        """Return the nearest point to `weight` that satisfies the constraints."""
        return self.prox(weight, 0.0) if self.kernel.is_constrained else weight

    def compute_max_lam(self, correlations: Floats) -> float:
        """Return the smallest multiple of the L1 norm that keeps every penalised weight at zero.

        `correlations` (outputs, terms) are minus the summed loss's gradient at the null model, as
        `compute_null_correlations` returns them. Their sign matters only for constrained terms.
        """
        entry_lams = self.kernel.compute_entry_lams(correlations)
        return float(entry_lams.max(where=self.kernel.factors > 0, initial=0.0))


class ElasticNetPenalty(Penalty):
    """sum_j factors_j * (l1_ratio * |w_j| + (1 - l1_ratio) / 2 * w_j^2).

    `factors` (terms,) are non-negative and default to 1; 0 leaves a term unpenalised. `signs`
    (terms,) constrain each weight to be non-negative (1) or non-positive (-1), or not at all (0).
    """

    _factors: Tensor
    _signs: Tensor

    def __init__(
        self, l1_ratio: float, factors: ArrayLike | None = None, signs: ArrayLike | None = None
    ) -> None:
        super().__init__()
        self.kernel = ElasticNetKernel.create(l1_ratio, factors, signs)
        # Predictions do not depend on these, so a saved model does not store them.
        self.register_buffer("_factors", torch.tensor(self.kernel.factors), persistent=False)
        self.register_buffer("_signs", torch.tensor(self.kernel.signs), persistent=False)

    def forward(self, weight: Tensor) -> Tensor:
        l1_norm = (self._factors * weight.abs()).sum()
        squared_norm = (self._factors * weight.square()).sum()
        return self.l1_ratio * l1_norm + (1 - self.l1_ratio) / 2 * squared_norm

    def prox(self, weight: Tensor, size: float) -> Tensor:
        threshold = size * self.l1_ratio * self._factors
        shrunk = (weight - weight.clamp(-threshold, threshold)).where(self._signs * weight >= 0, 0)
        return shrunk / (1 + size * (1 - self.l1_ratio) * self._factors)

    def extra_repr(self) -> str:
        return f"l1_ratio={self.l1_ratio}"
