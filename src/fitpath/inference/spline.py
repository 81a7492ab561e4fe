"""The basis of the spline model: piecewise-linear factors, alone and in pairs."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from .arrays import Ints
from .basis import Basis, Term


class PairProducts(nn.Module):
    """The given products of one or two inputs. The terms of one input come first."""

    singles: Tensor
    pairs: Tensor

    def __init__(self, terms: Sequence[Term]) -> None:
        super().__init__()
        self.terms = list(terms)
        singles = [term[0] for term in terms if len(term) == 1]
        pairs = torch.tensor(self.terms[len(singles) :], dtype=torch.int64).reshape(-1, 2)
        self.register_buffer("singles", torch.tensor(singles, dtype=torch.int64), persistent=False)
        self.register_buffer("pairs", pairs.T.contiguous(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        """Map (rows, inputs) to (rows, terms)."""
        terms = x.T.index_select(0, torch.cat([self.singles, self.pairs[0]]))
        terms[len(self.singles) :] *= x.T.index_select(0, self.pairs[1])
        return terms.T


class SplineBasis(Basis):
    """Factor i interpolates `values[i]` between the `knots[factor_features[i]]` of its feature.

    It is constant beyond the first and last knot. `knots` is (features, knots) and `values` is
    (factors, knots); a feature with fewer knots repeats its last one. `term_groups` gives each
    term's penalty group, as an index into `group_kinds`.
    """

    products_class = PairProducts
    knots: Tensor
    values: Tensor

    def __init__(
        self,
        feature_count: int,
        knot_count: int,
        factor_features: Sequence[int],
        terms: Sequence[Term],
        term_groups: Sequence[int],
        group_kinds: Sequence[str],
    ) -> None:
        super().__init__(terms)
        self.factor_features = list(factor_features)
        self.term_groups, self.group_kinds = list(term_groups), list(group_kinds)
        for name, count in (("knots", feature_count), ("values", len(factor_features))):
            self.register_buffer(name, torch.zeros(count, knot_count, dtype=torch.float64))

    @property
    def term_features(self) -> list[Term]:
        return [tuple(self.factor_features[factor] for factor in term) for term in self.terms]

    def compute_factors(self, features: Tensor) -> Tensor:
        sources = torch.tensor(self.factor_features, dtype=torch.int64, device=features.device)
        used, sources = torch.unique(sources, return_inverse=True)
        segments, fractions = find_segments(self.knots[used], features.T[used])
        return _interpolate(self.values, sources, segments, fractions).T

    def sum_terms(self, features: Tensor, weights: Tensor) -> Tensor:
        """A feature's own terms share its knots, so they are added into one curve first."""
        products, weights = self.products, (weights * self.scaling.inverse_scale).T
        assert isinstance(products, PairProducts)
        sources, singles = torch.tensor(self.factor_features, dtype=torch.int64), products.singles
        segments, fractions = find_segments(self.knots, features.T)

        factors, (first, second) = torch.unique(products.pairs, return_inverse=True)
        values = _interpolate(self.values[factors], sources[factors], segments, fractions)
        pairs = values.index_select(0, first).mul_(values.index_select(0, second))
        sums = pairs.T @ weights[len(singles) :] - self.scaling.mean @ weights

        weighted = self.values[singles, :, None] * weights[: len(singles), None]
        curves = weights.new_zeros((*self.knots.shape, weights.shape[1]))
        curves = curves.index_add_(0, sources[singles], weighted).flatten(0, 1)
        starts = segments + self.knots.shape[1] * torch.arange(len(segments))[:, None]
        low, high = (nn.functional.embedding(knots, curves) for knots in (starts, starts + 1))
        return sums + low.lerp_(high, fractions[..., None]).sum(dim=0)

    def count_row_cells(self, output_count: int) -> int:
        return sum(len(term) > 1 for term in self.terms) + len(self.knots) * output_count

    def select_terms(self, terms: Ints, features: Ints) -> Basis:
        factors = sorted({factor for term in terms for factor in self.terms[term]})
        positions = {factor: index for index, factor in enumerate(factors)}
        basis = SplineBasis(
            len(features),
            self.knots.shape[1],
            features.searchsorted([self.factor_features[factor] for factor in factors]).tolist(),
            [tuple(positions[factor] for factor in self.terms[term]) for term in terms],
            [self.term_groups[term] for term in terms],
            self.group_kinds,
        )
        basis.knots, basis.values = self.knots[features], self.values[factors]
        basis.scaling = self.scaling.select_columns(terms)
        return basis

    def format_factor_names(self, feature_names: Sequence[str]) -> Sequence[str]:
        """Number each feature's factors, as in s1(age) and s2(age)."""
        counts, names = Counter[int](), []
        for feature in self.factor_features:
            counts[feature] += 1
            names.append(f"s{counts[feature]}({feature_names[feature]})")
        return names

    def to_json(self) -> dict[str, Any]:
        return {
            "basis": "spline",
            "inputs": self.knots.shape[0],
            "knots": self.knots.shape[1],
            "factors": self.factor_features,
            "terms": self.terms,
            "groups": self.term_groups,
            "kinds": self.group_kinds,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """The inverse of `to_json`; the tensors of `list_tensors` are still to be filled."""
        terms = [tuple(term) for term in stored["terms"]]
        sizes = stored["inputs"], stored["knots"]
        return cls(*sizes, stored["factors"], terms, stored["groups"], stored["kinds"])

    def list_tensors(self) -> dict[str, Tensor]:
        return super().list_tensors() | {"basis.knots": self.knots, "basis.values": self.values}

    def extra_repr(self) -> str:
        return f"terms={len(self.terms)}, groups={len(self.group_kinds)}"


def find_segments(knots: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """Return the segment of each of `inputs` (features, rows), and its fraction of that segment."""
    x = inputs.clamp(knots[:, :1], knots[:, -1:]).contiguous()
    segments = (torch.searchsorted(knots, x.detach()) - 1).clamp_(min=0)
    widths = knots.diff().clamp_(min=torch.finfo(knots.dtype).tiny)
    return segments, (x - knots.gather(1, segments)) / widths.gather(1, segments)


def _interpolate(values: Tensor, sources: Tensor, segments: Tensor, fractions: Tensor) -> Tensor:
    """Return (factors, rows) from `values` (factors, knots), whose features are `sources`."""
    segments, fractions = segments.index_select(0, sources), fractions.index_select(0, sources)
    return values.gather(1, segments).addcmul_(values.diff().gather(1, segments), fractions)
