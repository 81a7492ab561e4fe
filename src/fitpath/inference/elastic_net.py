"""The elastic net's formulas in NumPy, as the solvers use them.

This module does not import torch, so that `lasso_path` does not either.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .arrays import Floats, Mask


@dataclass(frozen=True, eq=False)
class ElasticNetKernel:
    """sum_j factors_j * (l1_ratio * |w_j| + (1 - l1_ratio) / 2 * w_j^2), where signs_j * w_j >= 0.

    `factors` and `signs` have shape (terms,), or () for one value that holds for every term. Terms
    are the last axis of every argument, and an array `lam` broadcasts against the other axes.
    """

    l1_ratio: float
    factors: Floats
    signs: Floats

    @classmethod
    def create(cls, l1_ratio: float, factors: Any = None, signs: Any = None) -> Self:
        """Create a kernel whose factors default to 1 and whose signs default to unconstrained."""
        factors = np.array(1.0 if factors is None else factors, dtype=np.float64)
        signs = np.array(0.0 if signs is None else signs, dtype=np.float64)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError(f"factors must be finite and non-negative, not {factors}.")
        if not np.isin(signs, (-1, 0, 1)).all():
            raise ValueError(f"signs must be -1, 0 or 1, not {signs}.")
        return cls(l1_ratio, factors, signs)

    @cached_property
    def is_constrained(self) -> bool:
        """Whether any weight has a sign constraint."""
        return bool(self.signs.any())

    @property
    def is_smooth(self) -> bool:
        """Whether the penalty is differentiable everywhere: ridge without constraints."""
        return not (self.l1_ratio or self.is_constrained)

    def select_terms(self, terms: Any) -> Self:
        """Return the kernel of the terms that the mask or indices `terms` select."""
        factors = self.factors[terms] if self.factors.ndim else self.factors
        signs = self.signs[terms] if self.signs.ndim else self.signs
        return replace(self, factors=factors, signs=signs)

    def find_unpenalized(self, term_count: int) -> Mask:
        """Return the mask, of shape (term_count,), of the terms whose factor is 0."""
        return np.broadcast_to(self.factors == 0, term_count)

    def compute_strengths(self, lam: Floats | float) -> tuple[Floats, Floats]:
        """Return each term's coefficient of |w| and of w^2 / 2 in lam * penalty."""
        return lam * self.l1_ratio * self.factors, lam * (1 - self.l1_ratio) * self.factors

    def compute_subdifferential(self, lam: Floats | float) -> tuple[Floats, Floats]:
        """Return the bounds of the subdifferential at 0: the correlations that keep a weight 0."""
        l1 = self.compute_strengths(lam)[0]
        if not self.is_constrained:
            return -l1, l1
        return np.where(self.signs > 0, -np.inf, -l1), np.where(self.signs < 0, np.inf, l1)

    def compute_value(self, weights: Floats, lam: float) -> float:
        """Return lam * penalty, summed over all of the feasible `weights`."""
        l1, l2 = self.compute_strengths(lam)
        magnitudes = np.abs(weights)
        return float(np.vdot(l1 + l2 / 2 * magnitudes, magnitudes))

    def compute_shrinkage(self, size: float) -> tuple[Floats, Floats, Floats]:
        """Return (lower, upper, decay): the proximal step, (w - clip(w, lower, upper)) * decay."""
        return *self.compute_subdifferential(size), 1 / (1 + self.compute_strengths(size)[1])

    def compute_subgradient(self, weights: Floats, gradient: Floats, lam: float) -> Floats:
        """Return the least-norm subgradient of loss + lam * penalty, from the loss's `gradient`."""
        l1, l2 = self.compute_strengths(lam)
        subgradient = gradient + l2 * weights
        if not self.is_smooth:
            at_zero = (-subgradient).clip(*self.compute_subdifferential(lam))
            subgradient += np.where(weights, l1 * np.sign(weights), at_zero)
        return subgradient

    def project(self, weights: Floats) -> Floats:
        """Return the nearest point to `weights` that satisfies the sign constraints."""
        return np.where(self.signs * weights < 0, 0.0, weights) if self.is_constrained else weights

    def compute_feasible_magnitudes(self, correlations: Floats) -> Floats:
        """Return |correlations|, with 0 where a constraint forbids a move in their direction."""
        return np.abs(self.project(correlations))

    def compute_entry_lams(self, correlations: Floats) -> Floats:
        """Return the multiple of the L1 norm below which each zero weight would become nonzero.

        `correlations` are minus the loss's gradient. An unpenalised term that would move gets inf.
        """
        magnitudes = self.compute_feasible_magnitudes(correlations)
        if not self.factors.ndim and self.factors == 1:
            return magnitudes
        with np.errstate(divide="ignore"):
            return np.divide(magnitudes, self.factors, out=magnitudes, where=magnitudes > 0)

    def compute_gap(
        self, weights: Floats, correlations: Floats, lams: Floats
    ) -> tuple[Floats, Floats]:
        """Return the scale that makes each dual point feasible, and the Fenchel-Young gap there.

        `weights` and `correlations` (X' times the dual point) are (lams, outputs, terms) or
        (lams, terms); `lams` are positive. Unpenalised terms are left out, so they must be optimal.
        """
        if not self.factors.all():
            penalized = ~self.find_unpenalized(weights.shape[-1])
            kernel = self.select_terms(np.flatnonzero(penalized))
            kernel = kernel if penalized.any() else self.create(self.l1_ratio)
            return kernel.compute_gap(weights[..., penalized], correlations[..., penalized], lams)
        axes = tuple(range(1, weights.ndim))
        l1, l2 = lams * self.l1_ratio, lams * (1 - self.l1_ratio)
        entry_lams = self.compute_entry_lams(correlations)
        values = l1 * np.sum(self.factors * np.abs(weights), axes)
        # The conjugate of the L1 norm is zero within a box and infinite outside it.
        with np.errstate(all="ignore"):
            scales = np.fmin(1.0, l1 / entry_lams.max(axes, initial=0.0))
            if self.l1_ratio < 1:  # L2 makes it finite, the tighter bound unless l2 is negligible
                excess = np.maximum(entry_lams - np.expand_dims(l1, axes), 0.0)
                conjugates = np.sum(self.factors * excess**2, axes) / (2 * l2)
                values += l2 / 2 * np.sum(self.factors * weights**2, axes)
                is_finite = conjugates <= 2 * values
                scales[is_finite] = 1.0
                values[is_finite] += conjugates[is_finite]
        return scales, values - scales * np.sum(weights * correlations, axes)
