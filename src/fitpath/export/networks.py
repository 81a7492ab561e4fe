"""The graph of a Network: a polynomial or spline basis, a linear head and the guard."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from fitpath.export.features import RawRow, describe_features
from fitpath.export.graph import Node, add_all, clip, find_bin, look_up, to_node
from fitpath.inference.arrays import Floats
from fitpath.inference.basis import PolynomialBasis, Term
from fitpath.inference.linear_evaluator import LinearEvaluator
from fitpath.inference.spline import SplineBasis

type WeightedTerms = Sequence[tuple[Term, float]]
type TermSummer = Callable[[WeightedTerms], Node]


def describe_linear_model(evaluator: LinearEvaluator, row: RawRow) -> list[Node]:
    """Return the equivalent of `evaluator.compute_outputs`: one node for each output."""
    basis, head, guard = evaluator.expanded_basis, evaluator.head, evaluator.network.guard
    features = describe_features(evaluator.expanded_encoding, row)
    held = features
    if guard is not None:
        bounds = guard.feature_bounds.T[: len(features)].tolist()
        held = [clip(feature, *pair) for feature, pair in zip(features, bounds, strict=True)]
    if isinstance(basis, SplineBasis):
        sum_terms = _build_spline_summer(basis, held)
    else:
        assert isinstance(basis, PolynomialBasis)
        sum_terms = _build_polynomial_summer(basis, held)

    weights = head.weight.detach().numpy()[:, evaluator.expanded_terms]
    weights = weights * basis.scaling.inverse_scale.numpy()
    intercepts = head.bias.detach().numpy() - weights @ basis.scaling.mean.numpy()
    level_tables = [
        (row.get_slot(group.column, group.part), table[group.indices])
        for group, table in evaluator.iterate_level_tables()
    ]
    outputs = [to_node(0)] if head.class_count == 2 else []
    for index, intercept in enumerate(intercepts.tolist()):
        terms = [item for item in zip(basis.terms, weights[index].tolist(), strict=True) if item[1]]
        levels = (look_up(slot, table[:, index]) for slot, table in level_tables)
        outputs.append(add_all([sum_terms(terms), *levels, intercept]))
    if guard is None:
        return outputs

    excesses = [to_node(0) if x is y else x - y for x, y in zip(features, held, strict=True)]
    for index, slopes in enumerate(guard.slopes[: len(features)].T.tolist()):
        trend = add_all(excess * slope for excess, slope in zip(excesses, slopes, strict=True))
        bounded = clip(outputs[index], *guard.output_bounds.tolist())
        outputs[index] = bounded + clip(trend, high=float(guard.max_trend))
    return outputs


def _sum_products(terms: WeightedTerms, get_factor: Callable[[int], Node]) -> Node:
    """Horner's scheme. Indicators are a term's last factors, so they fold into one lookup."""
    by_factor: dict[int, list[tuple[Term, float]]] = {}
    for term, weight in terms:
        if term:
            by_factor.setdefault(term[0], []).append((term[1:], weight))
    products = [get_factor(i) * _sum_products(rest, get_factor) for i, rest in by_factor.items()]
    return add_all([*products, *(weight for term, weight in terms if not term)])


def _build_polynomial_summer(basis: PolynomialBasis, features: Sequence[Node]) -> TermSummer:
    means, scales = basis.centering.mean.tolist(), basis.centering.inverse_scale.tolist()
    factors = [(x - mean) * scale for x, mean, scale in zip(features, means, scales, strict=True)]
    return lambda terms: _sum_products(terms, factors.__getitem__)


def _build_spline_summer(basis: SplineBasis, features: Sequence[Node]) -> TermSummer:
    all_knots, factor_values = basis.knots.numpy(), basis.values.numpy()

    @cache
    def build_interpolator(feature: int) -> Callable[[Floats], Node]:
        knots = all_knots[feature]
        knots = knots[: np.searchsorted(knots, knots[-1]) + 1]  # without the padding
        if len(knots) == 1:
            return lambda values: to_node(values[0])
        x = clip(features[feature], knots[0], knots[-1])
        segment = find_bin(x, knots[1:-1])
        widths = np.maximum(np.diff(knots), np.finfo(np.float64).tiny)
        fraction = (x - look_up(segment, knots[:-1])) / look_up(segment, widths)

        def interpolate(padded_values: Floats) -> Node:
            values = padded_values[: len(knots)]
            return look_up(segment, values[:-1]) + look_up(segment, np.diff(values)) * fraction

        return interpolate

    @cache
    def get_factor(factor: int) -> Node:
        return build_interpolator(basis.factor_features[factor])(factor_values[factor])

    def sum_terms(terms: WeightedTerms) -> Node:
        curves: dict[int, Floats] = {}  # a feature's own terms add up to one curve
        for (factor, *others), weight in terms:
            if not others:
                feature = basis.factor_features[factor]
                curves[feature] = curves.get(feature, 0) + weight * factor_values[factor]
        pairs = _sum_products([item for item in terms if len(item[0]) > 1], get_factor)
        return add_all([*(build_interpolator(j)(curve) for j, curve in curves.items()), pairs])

    return sum_terms
