"""Bases: from encoded features to the standardized terms of a linear model."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from .arrays import Ints

MIN_NESTED_TERMS_PER_SUM = 4

type Term = tuple[int, ...]  # the factors that are multiplied, ascending: (0, 0, 2) is x0^2 x2


class Standardize(nn.Module):
    """(x - mean) * inverse_scale. A constant column has inverse_scale 0, and so gets no weight."""

    mean: Tensor
    inverse_scale: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("inverse_scale", torch.ones(size, dtype=torch.float64))

    def forward(self, x: Tensor) -> Tensor:
        """Standardize (rows, size) values."""
        return (x - self.mean).mul_(self.inverse_scale)

    def select_columns(self, indices: Ints) -> Standardize:
        """Return the standardization of the columns `indices` alone."""
        selected = Standardize(0)
        selected.mean, selected.inverse_scale = self.mean[indices], self.inverse_scale[indices]
        return selected


class _Run(NamedTuple):
    """Consecutive terms that are one `factor` times consecutive earlier terms, from `parent` on.

    Without a factor, they are consecutive inputs.
    """

    start: int
    size: int
    factor: int | None
    parent: int


class PolynomialFeatures(nn.Module):
    """The given products of inputs. Each term less its first factor must precede that term."""

    def __init__(self, terms: Sequence[Term]) -> None:
        super().__init__()
        self.terms = list(terms)
        self._runs = _group_runs(self.terms)

    def forward(self, x: Tensor) -> Tensor:
        """Map (rows, inputs) to (rows, terms)."""
        out = x.new_empty((len(self.terms), len(x)))
        self.fill(out, x.T)
        return out.T

    def fill(self, out: Tensor, inputs: Tensor) -> None:
        """Write (terms, rows) to `out` from (inputs, rows), with one multiplication a cell."""
        for start, size, factor, parent in self._runs:
            run = slice(start, start + size)
            if factor is None:
                out[run] = inputs[parent : parent + size]
            elif inputs.requires_grad:
                out[run] = out[parent : parent + size].clone() * inputs[factor]
            else:
                torch.mul(out[parent : parent + size], inputs[factor], out=out[run])

    def extra_repr(self) -> str:
        return f"terms={len(self.terms)}, degree={max(map(len, self.terms), default=0)}"


def _group_runs(terms: list[Term]) -> list[_Run]:
    indices = {term: index for index, term in enumerate(terms)}
    runs: list[_Run] = []
    for index, term in enumerate(terms):
        factor, parent = (term[0], indices[term[1:]]) if term[1:] else (None, term[0])
        if runs:
            last = runs[-1]
            is_parent_ready = factor is None or parent < last.start
            if is_parent_ready and (factor, parent) == (last.factor, last.parent + last.size):
                runs[-1] = last._replace(size=last.size + 1)
                continue
        runs.append(_Run(index, 1, factor, parent))
    return runs


class Basis(nn.Module):
    """Standardized products of factors, each of which is a function of one encoded feature.

    A subclass defines the factors. A level's indicator must be its own factor.
    """

    products_class: ClassVar[Any] = PolynomialFeatures

    def __init__(self, terms: Sequence[Term]) -> None:
        super().__init__()
        self.products: PolynomialFeatures = self.products_class(terms)
        self.scaling = Standardize(len(terms))

    @property
    def terms(self) -> list[Term]:
        """The factors of each term."""
        return self.products.terms

    @property
    def term_features(self) -> list[Term]:
        """The features on which each term depends."""
        raise NotImplementedError

    def compute_factors(self, features: Tensor) -> Tensor:
        """Map (rows, features) to (rows, factors). Omitted last features omit their factors."""
        raise NotImplementedError

    def format_factor_names(self, feature_names: Sequence[str]) -> Sequence[str]:
        """Return the name of each factor."""
        raise NotImplementedError

    def select_terms(self, terms: Ints, features: Ints) -> Basis:
        """Return the basis of `terms` alone, which takes only the ascending `features`."""
        raise NotImplementedError

    def to_json(self) -> dict[str, Any]:
        """Return this basis's entries of network.json."""
        raise NotImplementedError

    def list_tensors(self) -> dict[str, Tensor]:
        """Return the tensors to store, by their names in network.npz."""
        scaling = self.scaling
        return {"basis.scaling.mean": scaling.mean, "basis.scaling.gain": scaling.inverse_scale}

    def forward(self, features: Tensor) -> Tensor:
        """Map (rows, features) to (rows, terms)."""
        terms: Tensor = self.scaling(self.products(self.compute_factors(features)))
        return terms

    def sum_terms(self, features: Tensor, weights: Tensor) -> Tensor:
        """Return the (rows, outputs) sums of the terms of `features`, by (outputs, terms)."""
        terms: Tensor = self.products(self.compute_factors(features))
        return terms.sub_(self.scaling.mean) @ (weights * self.scaling.inverse_scale).T

    def count_row_cells(self, output_count: int) -> int:
        """Return about how many values `sum_terms` holds at once for each row."""
        return len(self.terms) + output_count

    def format_term_names(self, feature_names: Sequence[str]) -> list[str]:
        """Return names such as x^2*z. In a product, a name that contains ^ or * is bracketed."""
        names = self.format_factor_names(feature_names)

        def format_power(factor: int, power: int) -> str:
            name = f"({names[factor]})" if {"^", "*"} & set(names[factor]) else names[factor]
            return name if power == 1 else f"{name}^{power}"

        return [
            "*".join(format_power(*item) for item in Counter(term).items())
            if term[1:]
            else names[term[0]]
            for term in self.terms
        ]


class PolynomialBasis(Basis):
    """The factors are the features themselves, after `centering`."""

    def __init__(self, feature_count: int, terms: Sequence[Term]) -> None:
        super().__init__(terms)
        self.centering = Standardize(feature_count)

    @property
    def term_features(self) -> list[Term]:
        return self.terms

    def compute_factors(self, features: Tensor) -> Tensor:
        count = features.shape[1]
        return (features - self.centering.mean[:count]).mul_(self.centering.inverse_scale[:count])

    def sum_terms(self, features: Tensor, weights: Tensor) -> Tensor:
        """Horner's rule: each factor multiplies one weighted sum of the terms that it extends."""
        if not self._prefers_nesting(len(weights)):
            return super().sum_terms(features, weights)
        factors, (parents, positions) = self.compute_factors(features).T, self._nesting
        weights = weights * self.scaling.inverse_scale
        nested = weights.new_zeros((len(weights), len(factors), 1 + len(parents.terms)))
        nested.flatten(1)[:, positions] = weights
        sums: Tensor = (nested[..., 1:] @ parents(factors.T).T).add_(nested[..., :1])
        return sums.mul_(factors).sum(dim=1).T - weights @ self.scaling.mean

    def count_row_cells(self, output_count: int) -> int:
        if not self._prefers_nesting(output_count):
            return super().count_row_cells(output_count)
        return len(self.centering.mean) * (output_count + 1) + len(self._nesting[0].terms)

    def _prefers_nesting(self, output_count: int) -> bool:
        factor_count = len(self.centering.mean)
        sum_count = factor_count * output_count
        return factor_count > 1 and len(self.terms) > MIN_NESTED_TERMS_PER_SUM * sum_count

    @cached_property
    def _nesting(self) -> tuple[PolynomialFeatures, Tensor]:
        """The terms that others extend, and each term's index in (factors, 1 + those terms)."""
        extended = {term[1:] for term in self.terms}
        parents = [term for term in self.terms if term in extended]
        indices = {term: index for index, term in enumerate([(), *parents])}
        positions = [term[0] * len(indices) + indices[term[1:]] for term in self.terms]
        return PolynomialFeatures(parents), torch.tensor(positions)

    def format_factor_names(self, feature_names: Sequence[str]) -> Sequence[str]:
        return feature_names

    def select_terms(self, terms: Ints, features: Ints) -> Basis:
        positions = {feature: index for index, feature in enumerate(features.tolist())}
        renumbered = [tuple(positions[factor] for factor in self.terms[term]) for term in terms]
        basis = PolynomialBasis(len(features), renumbered)
        basis.centering = self.centering.select_columns(features)
        basis.scaling = self.scaling.select_columns(terms)
        return basis

    def to_json(self) -> dict[str, Any]:
        return {"inputs": len(self.centering.mean), "terms": self.terms}

    def list_tensors(self) -> dict[str, Tensor]:
        return super().list_tensors() | {
            "basis.centring.mean": self.centering.mean,
            "basis.centring.gain": self.centering.inverse_scale,
        }
