"""The contributions of a linear model's terms to the columns that they multiply."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .basis import Basis, Term


class _Products(NamedTuple):
    """Terms that involve equally many columns. A part is a term's factors from one column."""

    terms: list[int]
    columns: Tensor  # (columns of a term, terms)
    parts: Tensor  # the same shape: indices into the list of parts


class TermAttribution:
    """Divides `weights` (outputs, terms) @ the terms of `basis` among columns.

    `sources` gives each feature's column. A term of one column goes to that column. A product of
    several is divided by its Shapley values, in which an absent column's part takes its training
    mean. The product's covariance is removed in equal parts, as the terms are centered.
    """

    def __init__(
        self, basis: Basis, weights: Tensor, sources: list[int], column_count: int
    ) -> None:
        self.basis, self.column_count = basis, column_count
        self.weights = weights.T[:, None, :]
        part_indices: dict[Term, int] = {}
        by_size = defaultdict(list)
        term_features = basis.term_features
        for index in weights.any(dim=0).nonzero().ravel().tolist():
            parts = defaultdict[int, Term](tuple)
            for factor, feature in zip(basis.terms[index], term_features[index], strict=True):
                parts[sources[feature]] += (factor,)
            indices = [part_indices.setdefault(part, len(part_indices)) for part in parts.values()]
            by_size[len(parts)].append((index, list(parts), indices))
        self.groups = []
        for records in by_size.values():
            terms, columns, part_lists = zip(*records, strict=True)
            self.groups.append(
                _Products(list(terms), torch.tensor(columns).T, torch.tensor(part_lists).T)
            )
        # A part that is not a term itself is a factor of a spline's pair, and those are centered.
        means = dict(zip(basis.terms, basis.scaling.mean.tolist(), strict=True))
        self.part_means = weights.new_tensor([means.get(part, 0.0) for part in part_indices])
        # The index -1 pads a part with a factor of 1.
        degree = max(map(len, part_indices), default=0)
        padded = [part + (-1,) * (degree - len(part)) for part in part_indices]
        self.part_factors = torch.tensor(padded, dtype=torch.int64).reshape(len(padded), degree).T

    def compute_effects(self, features: Tensor) -> Tensor:
        """Map (rows, features) to (columns, rows, outputs)."""
        effects = features.new_zeros((self.column_count, len(features), self.weights.shape[2]))
        if not self.groups:
            return effects
        factors = self.basis.compute_factors(features).T
        factors = torch.cat([factors, factors.new_ones((1, len(features)))])
        parts = factors[self.part_factors[0]]
        for indices in self.part_factors[1:]:
            parts *= factors[indices]
        scaling = self.basis.scaling
        for terms, columns, indices in self.groups:
            means = self.part_means[indices][..., None]
            values = _compute_product_shapley_values(parts[indices], means)
            values -= (scaling.mean[terms, None] - means.prod(dim=0)) / len(columns)
            values *= scaling.inverse_scale[terms, None]
            for targets, part_values in zip(columns, values, strict=True):
                effects.index_add_(0, targets, part_values[..., None] * self.weights[terms])
        return effects


def _compute_product_shapley_values(values: Tensor, means: Tensor) -> Tensor:
    """Divide prod(values) - prod(means), along axis 0, among the entries of that axis.

    A Shapley value of a multilinear function is its derivative's integral along the straight path
    from `means` to `values`. That is a polynomial, so Gauss-Legendre quadrature is exact.
    """
    deviations, count = values - means, len(values)
    if count == 1:
        return deviations
    integrals = torch.zeros_like(values)
    for node, weight in zip(*np.polynomial.legendre.leggauss((count + 1) // 2), strict=True):
        points = means + (node + 1) / 2 * deviations
        for index in range(count):
            others = [other for other in range(count) if other != index]
            integrals[index] += weight / 2 * points[others].prod(dim=0)
    return integrals.mul_(deviations)
