"""A Predictor skips features and terms, and still gives what its module gives for all of them."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from fitpath.inference.basis import PolynomialBasis
from fitpath.inference.columns import UNSEEN, Column
from fitpath.inference.encoding import (
    REFERENCE,
    UNKNOWN,
    Encoding,
    NumericEncoding,
    OneHotEncoding,
)
from fitpath.inference.guard import ExtrapolationGuard
from fitpath.inference.linear import Linear
from fitpath.inference.links import IdentityLink
from fitpath.inference.network import Network
from fitpath.inference.predictor import Predictor
from fitpath.inference.response import Response
from fitpath.inference.spline import SplineBasis

LEVEL_COUNT = 6


def build_encoding(number_count):
    """The numbers, then an unordered and an ordered category."""
    ranges = np.tile([[-1.0], [1.0]], number_count)
    none, zeros = np.empty(0, int), np.zeros(number_count)
    numbers = NumericEncoding(
        np.arange(number_count), ranges, ranges * np.inf, zeros * np.nan, zeros, zeros + 1, none,
        ranges, none,
    )  # fmt: skip
    indices = np.array([UNKNOWN, UNKNOWN, REFERENCE, *range(LEVEL_COUNT - 1)])
    frequencies = np.linspace(0.2, 0.1, LEVEL_COUNT - 1)
    categories = tuple(
        OneHotEncoding(
            number_count + index, "", indices, frequencies, indices != UNKNOWN, index > 0
        )
        for index in range(2)
    )
    return Encoding(numbers, categories, ("name",) * (number_count + 2 * len(frequencies)))


def build_basis(kind, number_count, feature_count):
    """Every feature alone, and the products of the numbers and two levels of each category."""
    paired = [*range(number_count), *(number_count + offset for offset in (1, 3, 6, 8))]
    terms = [(feature,) for feature in range(feature_count)]
    terms += combinations_with_replacement(paired if number_count else [], 2)
    if kind == "polynomial":
        return PolynomialBasis(feature_count, terms)
    basis = SplineBasis(feature_count, 4, range(feature_count), terms, [0] * len(terms), ["smooth"])
    basis.knots[:number_count] = torch.tensor([-1, -0.2, 0.5, 1])
    basis.knots[number_count:, 1:] = 1
    basis.values.normal_()
    return basis


@pytest.mark.parametrize("class_count", [0, 2, 3])
@pytest.mark.parametrize("number_count", [0, 2])
@pytest.mark.parametrize("kind", ["polynomial", "spline"])
def test_a_linear_model_equals_its_module(kind, number_count, class_count):
    torch.manual_seed(0)
    rng, encoding = np.random.default_rng(0), build_encoding(number_count)
    basis = build_basis(kind, number_count, len(encoding.names))
    basis.scaling.mean.normal_(), basis.scaling.inverse_scale.uniform_()
    guard = ExtrapolationGuard(len(encoding.names), max(1, class_count))
    guard.feature_bounds[:, :number_count] = torch.tensor([[-1.2], [1.2]])
    guard.slopes[:number_count].normal_()
    guard.output_bounds[0] = -2
    network = Network(basis, Linear(len(basis.terms), class_count), guard)
    columns, classes = (Column("name"),) * (number_count + 2), tuple(range(class_count))
    predictor = Predictor(columns, "y", classes, 0, encoding, network, Response(IdentityLink()))
    levels = rng.choice([np.nan, UNSEEN, *range(LEVEL_COUNT)], (300, 2))
    x = np.hstack([rng.normal(size=(len(levels), number_count)), levels])

    for _ in range(2):  # a user may change the parameters after a prediction
        with torch.no_grad():
            network.head.weight.normal_(), network.head.bias.normal_()
            expected = network(torch.from_numpy(encoding.apply(x))).numpy()
        assert_allclose(predictor.compute_outputs(x), expected, atol=1e-12)
        contributions = predictor.compute_contributions(x)
        assert_allclose(contributions.base + contributions.effects.sum(0), expected, atol=1e-12)


@pytest.mark.parametrize(("degree", "output_count"), [(2, 1), (3, 1), (4, 3)])
def test_nested_sums_equal_the_weighted_terms(degree, output_count):
    torch.manual_seed(0)
    powers = range(1, degree + 1)
    terms = [term for power in powers for term in combinations_with_replacement(range(9), power)]
    basis = PolynomialBasis(9, terms)
    for buffer in basis.buffers():
        buffer.uniform_()
    features = torch.randn(50, 9, dtype=torch.float64)
    weights = torch.randn(output_count, len(terms), dtype=torch.float64)
    assert basis.count_row_cells(output_count) < len(terms)
    assert_allclose(basis.sum_terms(features, weights), basis(features) @ weights.T, atol=1e-11)
