"""Choosing the polynomial terms of an encoding's features."""

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import product

import numpy as np

from fitpath.features.design import Design
from fitpath.features.sampling import subsample_rows
from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.basis import PolynomialBasis, Term
from fitpath.inference.columns import Column
from fitpath.inference.encoding import Encoding
from fitpath.inference.errors import InputError, format_suggestion
from fitpath.inference.response import compute_safe_scale

MAX_TERMS = 50_000
MAX_EXCEPTION_FRACTION = 0.1  # of rows, in a nearly constant column
MIN_EXCEPTIONS_PER_TERM = 3
PROBE_ROWS = 1000

type Interactions = bool | Sequence[Sequence[str]]  # all products of numbers, none, or pairs


def build_polynomial_basis(
    encoding: Encoding,
    columns: Sequence[Column],
    degree: int,
    interactions: Interactions,
    center: bool,
    excluded: Collection[int] = (),
) -> PolynomialBasis:
    """Return an unscaled basis. With `center`, it standardizes numbers before multiplying them.

    The `excluded` features have no powers, and no products other than in a chosen pair.
    """
    basis = PolynomialBasis(
        len(encoding.names), _list_terms(encoding, columns, degree, interactions, excluded)
    )
    deviations, count = encoding.numbers.standard_deviations, len(encoding.numbers.columns)
    if not center:
        basis.centering.inverse_scale.numpy()[:count] = 1 / compute_safe_scale(deviations)
    else:
        basis.centering.mean.numpy()[:count] = encoding.numbers.means
        inverse_scales = (deviations > 0) / np.where(deviations > 0, deviations, 1)
        basis.centering.inverse_scale.numpy()[:count] = inverse_scales
    return basis


def find_nearly_constant_features(design: Design, degree: int) -> list[int]:
    """Return the numeric features that vary in too few rows to determine their products."""
    numbers, table = design.encoding.numbers, design.table

    def encode(x: Floats) -> Floats:
        return design.encoding.encode_numbers(x).T[: len(numbers.columns)]

    probe = np.sort(encode(table.take_rows(subsample_rows(design.rows, PROBE_ROWS))))
    medians = probe[:, [probe.shape[1] // 2]]
    if not ((probe == medians).mean(axis=1) > 1 - 2 * MAX_EXCEPTION_FRACTION).any():
        return []
    exception_counts, row_count = np.zeros(len(medians)), 0.0
    for rows, x in table.iter_blocks(design.rows):
        counts = table.count_observations(rows)
        exception_counts += (encode(x) != medians) @ counts
        row_count += counts.sum()
    term_count = math.comb(len(medians) + degree - 1, degree - 1)  # that involve one feature
    limit = min(MIN_EXCEPTIONS_PER_TERM * term_count, MAX_EXCEPTION_FRACTION * row_count)
    return np.flatnonzero((exception_counts > 0) & (exception_counts < limit)).tolist()


def _list_terms(
    encoding: Encoding,
    columns: Sequence[Column],
    degree: int,
    interactions: Interactions,
    excluded: Collection[int],
) -> list[Term]:
    """Every feature, then by rising degree the products of numbers and of the chosen pairs.

    Levels and dates enter only alone or in a chosen pair; a two-valued number has no powers.
    """
    if degree == 0:
        return []
    numbers = encoding.numbers
    low, high = numbers.transform_ranges()
    with np.errstate(all="ignore"):  # only two values give a number this much variance
        fractions = (numbers.means - low) / (high - low)
        variances = (numbers.standard_deviations / (high - low)) ** 2
    is_binary = np.isclose(variances, fractions * (1 - fractions), rtol=1e-9, atol=0)
    inputs = [j for j, column in enumerate(numbers.columns) if columns[column].kind == "number"]
    inputs = [j for j in inputs if j not in excluded]
    powered = {j for j in inputs if not is_binary[j]}
    terms: list[Term] = [(j,) for j in range(len(encoding.names))]
    if interactions is True:
        product_count = _count_products(len(powered), len(inputs) - len(powered), degree)
        _check_term_count(len(terms) - len(inputs) + product_count)
        latest: list[Term] = [(j,) for j in inputs]
        for _ in range(degree - 1):
            latest = [
                (j, *term)
                for j in inputs
                for term in latest
                if j < term[0] or (j == term[0] and j in powered)
            ]
            terms += latest
        return terms
    products = {(j,) * power for j in powered for power in range(2, degree + 1)}
    for pair in interactions or ():
        first, second = (_find_features(encoding, columns, str(name)) for name in pair)
        _check_term_count(len(terms) + len(products) + len(first) * len(second))
        products.update(_iter_pair_terms(first, second, powered, degree))
    _check_term_count(len(terms) + len(products))
    return terms + sorted(products, key=lambda term: (len(term), term))


def _count_products(powered_count: int, binary_count: int, degree: int) -> int:
    counts = (
        math.comb(binary_count, k) * math.comb(powered_count + degree - k, powered_count)
        for k in range(min(binary_count, degree) + 1)
    )
    return sum(counts) - 1  # less the constant


def _find_features(encoding: Encoding, columns: Sequence[Column], name: str) -> Ints:
    names = [column.name for column in columns]
    if name not in names:
        raise InputError(
            f"model.interactions names '{name}', not an input. {format_suggestion(name, names)}"
        )
    is_chosen = encoding.sources == names.index(name)
    is_chosen[len(encoding.numbers.columns) : encoding.numeric_count] = False
    return np.flatnonzero(is_chosen)


def _iter_pair_terms(first: Ints, second: Ints, powered: set[int], degree: int) -> Iterator[Term]:
    """Two numbers share the degree; a level gets its own polynomial of a number."""
    for a, b in product(first.tolist(), second.tolist()):
        powers = (range(1, (degree if j in powered else 1) + 1) for j in (a, b))
        max_degree = max(2, degree) if {a, b} <= powered else degree + 1
        for a_power, b_power in product(*powers):
            if a != b and a_power + b_power <= max_degree:
                yield tuple(sorted((a,) * a_power + (b,) * b_power))


def _check_term_count(count: int) -> None:
    if count > MAX_TERMS:
        raise InputError(
            f"This model would have {count:,} terms, and the limit is {MAX_TERMS:,}. Lower "
            "model.degree, use fewer columns (data.features), or name pairs in model.interactions."
        )
