"""The candidate terms of a spline model on one set of training rows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from fitpath.features.design import Design, DesignConfig
from fitpath.features.knots import MAX_RAMPS, Knots, compute_knots
from fitpath.features.sampling import subsample_rows
from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.basis import Basis, Term
from fitpath.inference.spline import SplineBasis
from fitpath.reading.table import Table

MAX_KNOT_CELLS = 2_000_000
MAX_CURVE_TERMS = 600  # of all numbers together
SMOOTH_COSINES, PAIR_COSINES = 6, 12
MONOTONE_PAIR_RAMPS = 4
MAX_LEVELS, MAX_PAIR_LEVELS, LEVELS_PER_ORDER = 1500, 24, 3
# How far a trend continues beyond the training range, as a multiple of that range.
NUMBER_EXTENSION, TIME_EXTENSION = 0.1, 1.0
MIN_OBSERVATIONS = 30  # with a few heavy rows Kish's size is so small that every curve vanishes
BLOCK_CELLS = 1 << 17
MIN_BLOCK_ROWS = 256

type GroupKind = Literal["linear", "tail", "smooth", "rough", "levels", "pair"]


@dataclass(frozen=True, eq=False)
class TermGroup:
    """Terms that share one ridge penalty. Each is a product of factors, times its scale."""

    kind: GroupKind
    terms: list[Term]
    scales: Floats
    sign: float = 0  # that every weight must have
    candidate: int = -1  # identifies a pair's group in screening


@dataclass(frozen=True)
class Variable:
    """The factors by which a number, a category or a part of a date enters pairs."""

    column: int
    factors: Ints
    orders: Ints  # 1 for the coarsest factors, which pairs use first
    scales: Floats
    # For pairs under a monotone constraint: non-negative factors, which obey this variable's own.
    nonnegative_factors: Ints
    is_monotone: bool


class SplineDesign(Design):
    """Holds the main effects' `groups` and the `variables` of pairs. Neither uses the target.

    `signs` (columns,) are the monotone constraints. The trends of dates and of `time_columns`
    continue furthest.
    """

    def __init__(
        self,
        table: Table,
        rows: Ints,
        config: DesignConfig,
        signs: Floats,
        time_columns: Collection[str] = (),
    ) -> None:
        super().__init__(table, rows, config)
        self._signs = signs
        self.groups: list[TermGroup] = []
        self.variables: list[Variable] = []
        self._knots = [np.array([0.0, 1.0])] * self.feature_count
        self._factors: list[tuple[int, Floats]] = []  # the feature, and the values at its knots
        self.observation_count = self._count_observations()

        encoding, number_count = self.encoding, len(self.encoding.numbers.columns)
        sample = subsample_rows(rows, MAX_KNOT_CELLS // max(20, len(table.columns)))
        numbers, weight = encoding.encode_numbers(table.take_rows(sample)), table.weight[sample]
        knots = {}
        for feature, index in enumerate(encoding.numbers.columns):
            column = table.columns[index]
            is_time = column.kind == "date" or column.name in time_columns
            extension = TIME_EXTENSION if is_time else NUMBER_EXTENSION
            if feature_knots := compute_knots(numbers[:, feature], weight, extension):
                knots[feature] = feature_knots
        curve_count = sum(feature_knots.segment_count > 1 for feature_knots in knots.values())
        size = count_curve_terms(self.observation_count, curve_count, len(table.classes))
        for feature, feature_knots in knots.items():
            self._add_number(feature, feature_knots, size, numbers[:, feature], weight)
        for feature in range(number_count, encoding.numeric_count):
            frequency = np.average(numbers[:, feature], weights=weight)
            self._add_levels(feature, np.array([frequency]), sign=0)
        start = encoding.numeric_count
        for category in encoding.categories:
            if len(category.frequencies):
                sign = signs[category.column]
                self._add_levels(start, category.frequencies, sign, category.is_cumulative)
            start += len(category.frequencies)
        knot_count = max(map(len, self._knots), default=2)
        self._knot_table = _pad_rows(self._knots, knot_count)
        self._value_table = _pad_rows([values for _, values in self._factors], knot_count)

    def build_basis(self, groups: Sequence[TermGroup]) -> SplineBasis:
        """Return the basis of the terms of `groups`, in which pairs must come last."""
        terms = [term for group in groups for term in group.terms]
        used = sorted({factor for term in terms for factor in term})
        indices = {factor: index for index, factor in enumerate(used)}
        basis = SplineBasis(
            self.feature_count,
            self._knot_table.shape[1],
            [self._factors[factor][0] for factor in used],
            [tuple(indices[factor] for factor in term) for term in terms],
            [index for index, group in enumerate(groups) for _ in group.terms],
            [group.kind for group in groups],
        )
        basis.knots.numpy()[:], basis.values.numpy()[:] = self._knot_table, self._value_table[used]
        basis.scaling.inverse_scale.numpy()[:] = np.hstack([[], *(each.scales for each in groups)])
        return basis

    def compute_terms(self, basis: SplineBasis, rows: Ints) -> Floats:
        """Return (rows, terms), in column-major order."""
        terms, stop = np.empty((len(basis.terms), len(rows))).T, 0
        for _, x in self.iter_blocks(rows):
            for block in iter_term_blocks(basis, self.encoding.apply(x)):
                terms[stop : (stop := stop + len(block))] = block
        return terms

    def _count_observations(self) -> float:
        """Kish's effective sample size, so that the unit of the weights changes nothing."""
        frequency, total, squares = self.table.frequency, 0.0, 0.0
        for rows in np.array_split(self.rows, 1 + len(self.rows) // BLOCK_CELLS):
            weight = self.get_loss_weights(rows)
            total += weight.sum()
            squares += float(weight @ (weight if frequency is None else weight / frequency[rows]))
        return max(round(total**2 / squares, 6), min(len(self.rows), MIN_OBSERVATIONS))

    def _add_factors(self, features: Ints | int, values: Floats) -> Ints:
        self._factors += zip(np.full(len(values), features).tolist(), values, strict=True)
        return np.arange(len(self._factors) - len(values), len(self._factors))

    def _add_group(
        self, kind: GroupKind, factors: Ints, scales: Floats | float = 1.0, sign: float = 0
    ) -> None:
        if len(factors):
            terms: list[Term] = [(factor,) for factor in factors.tolist()]
            self.groups.append(TermGroup(kind, terms, np.full(len(terms), scales), sign))

    def _add_number(
        self, feature: int, knots: Knots, size: int, sample: Floats, weight: Floats
    ) -> None:
        """Add about `size` terms for the curve of `feature`, whose values include `sample`."""
        self._knots[feature] = knots.positions
        column = int(self.encoding.sources[feature])
        sign, segment_count = self._signs[column], knots.segment_count
        knot_weights = knots.compute_knot_weights(sample, weight)

        def add_centered(values: Floats) -> Ints:
            return self._add_factors(feature, values - (values @ knot_weights)[:, None])

        def add_ramps(count: int) -> None:
            self._add_group("rough", add_centered(knots.compute_ramps(count)), count**-0.5, sign)

        cosines = add_centered(knots.compute_cosines(min(PAIR_COSINES, segment_count)))
        orders = np.arange(1, len(cosines) + 1)
        self._add_group("linear", add_centered(knots.trend[None]), sign=sign)
        coarse_count = min(segment_count, MONOTONE_PAIR_RAMPS)
        if sign:  # the trend and every ramp rise, so weights of one sign give a monotone curve
            add_ramps(min(segment_count, max(SMOOTH_COSINES, size)))
            ramps = knots.compute_ramps(coarse_count)
            nonnegative = self._add_factors(feature, ramps if sign > 0 else 1 - ramps)
        else:
            nonnegative = self._add_factors(feature, knots.compute_hats(coarse_count))
            if segment_count > 1 and (count := min(SMOOTH_COSINES, size - 1)):
                self._add_group("smooth", cosines[:count], 1 / orders[:count] ** 2)
                self._add_group("tail", add_centered(knots.tails))
            if (count := min(segment_count, size - 1 - SMOOTH_COSINES)) > SMOOTH_COSINES:
                add_ramps(count)
        self.variables.append(Variable(column, cosines, orders, 1 / orders, nonnegative, sign != 0))

    def _add_levels(
        self, start: int, frequencies: Floats, sign: float, is_cumulative: bool = False
    ) -> None:
        """Add the indicators that are the features from `start` on."""
        ranking = np.argsort(-frequencies.round(9), kind="stable")
        if is_cumulative:  # every eighth step, then every fourth, and so on
            steps = np.arange(1, len(frequencies) + 1)
            ranking = np.argsort(-(steps & -steps), kind="stable")
        ranking = ranking if is_cumulative else ranking[:MAX_LEVELS]
        factors = self._add_factors(start + ranking, [0.0, 1.0] - frequencies[ranking, None])
        self._add_group("levels", factors, sign=sign)

        features = start + ranking[: 2 * MONOTONE_PAIR_RAMPS]
        rising = np.tile([0.0, 1.0], (len(features), 1))
        nonnegative = self._add_factors(features, 1 - rising if sign < 0 else rising)
        if not sign and (is_cumulative or len(features) == 1):  # the first level has no indicator
            nonnegative = np.append(nonnegative, self._add_factors(start, 1 - rising[:1]))
        factors = factors[:MAX_PAIR_LEVELS]
        orders = 1 + np.arange(len(factors)) // LEVELS_PER_ORDER
        column, scales = int(self.encoding.sources[start]), np.ones(len(factors))
        self.variables.append(Variable(column, factors, orders, scales, nonnegative, sign != 0))


def _pad_rows(rows: Sequence[Floats], length: int) -> Floats:
    """(rows, length), in which each row repeats its last value."""
    padded = np.empty((len(rows), length))
    for out, row in zip(padded, rows, strict=True):
        out[: len(row)], out[len(row) :] = row, row[-1]
    return padded


def count_curve_terms(observation_count: float, curve_count: int, class_count: int) -> int:
    """Return how many terms each of `curve_count` numbers may have."""
    size = min(MAX_CURVE_TERMS / max(1, class_count - 2) ** 0.5, observation_count) / max(
        1, curve_count
    )
    least = min(1 + SMOOTH_COSINES, max(1, observation_count / max(1, curve_count) / 4))
    return int(min(max(size, least), 1 + SMOOTH_COSINES + MAX_RAMPS))


def iter_term_blocks(basis: Basis, features: Floats) -> Iterator[Floats]:
    """Yield the (rows, terms) of consecutive rows of `features`, few enough to fit the cache."""
    size = max(MIN_BLOCK_ROWS, BLOCK_CELLS // max(1, len(basis.terms)))
    for block in torch.split(torch.from_numpy(features), size):
        yield basis(block).numpy()
