"""The Gram matrix of a spline basis, in time that hardly depends on the number of knots or levels.

A number's terms interpolate a table of their values at its knots, and a category's terms are a row
of a table by level. Each row of data therefore touches two slots of such a table, so the products
are summed between slots, and converted to terms at the end.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
import torch

from fitpath.features.spline_design import SplineDesign, iter_term_blocks
from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.compiled import compiled
from fitpath.inference.encoding import OneHotEncoding
from fitpath.inference.spline import SplineBasis, find_segments
from fitpath.selection.parallel import run_folds_parallel
from fitpath.solvers.proximal import FASTMATH

BLOCK_ROWS = 2500  # a power of 2 would map a transposed block's columns to the same cache sets
MIN_TABULATED_ROWS, MIN_TABULATED_TERMS = 2000, 10  # fewer are quicker to expand
MIN_CHUNK_ROWS, MAX_CHUNK_COUNT = 20_000, 4


class _TermTable(NamedTuple):
    terms: Ints
    values: Floats  # (slots, terms)


class SplineGram:
    """Sums the products of [the terms of `basis`, y - `center`, 1] over the rows of `design`."""

    def __init__(self, design: SplineDesign, basis: SplineBasis, center: float) -> None:
        self._design, self._center = design, center
        self._numbers: list[int] = []
        self._categories: list[OneHotEncoding] = []
        self._tables: list[_TermTable] = []  # those of the numbers, then those of the categories
        if len(design.rows) >= MIN_TABULATED_ROWS:
            self._tabulate_terms(basis)
        self._knots = basis.knots[self._numbers]
        self._slot_starts = np.cumsum([0, *(len(table.values) for table in self._tables)])

        self._is_expanded = np.ones(len(basis.terms) + 2, bool)
        for table in self._tables:
            self._is_expanded[table.terms] = False
        terms, term_features = np.flatnonzero(self._is_expanded[:-2]), basis.term_features
        is_needed = np.arange(design.feature_count) < design.encoding.numeric_count
        is_needed[[feature for term in terms for feature in term_features[term]]] = True
        self._encoding = design.encoding.select_features(is_needed)
        self._expanded_basis = basis.select_terms(terms, np.flatnonzero(is_needed))

    def compute(self) -> Floats:
        """Return the (terms + 2, terms + 2) weighted sums."""
        rows = self._design.rows
        chunks = np.array_split(rows, np.clip(len(rows) // MIN_CHUNK_ROWS, 1, MAX_CHUNK_COUNT))
        grams: list[Floats] = [np.empty(0)] * len(chunks)

        def sum_chunk(index: int) -> None:
            grams[index] = self._convert_slots(self._convert_slots(self._sum_rows(chunks[index])).T)

        run_folds_parallel(sum_chunk, len(chunks))
        return reduce(np.add, grams)

    def _tabulate_terms(self, basis: SplineBasis) -> None:
        encoding = self._design.encoding
        sources = np.array([-1 if term[1:] else term[0] for term in basis.term_features], int)
        values = basis(basis.knots.T).numpy()  # an indicator's first two knots are 0 and 1
        for feature in range(encoding.numeric_count):
            if len(terms := np.flatnonzero(sources == feature)) >= MIN_TABULATED_TERMS:
                self._numbers.append(feature)
                self._tables.append(_TermTable(terms, values[:, terms]))
        stop = encoding.numeric_count
        for category in encoding.categories:
            start, stop = stop, stop + len(category.frequencies)
            terms = np.flatnonzero((start <= sources) & (sources < stop))
            if len(terms) >= max(MIN_TABULATED_TERMS, (stop - start) / 2):
                absent, present = values[:2, terms]
                rises = (np.arange(start, stop)[:, None] == sources[terms]) * (present - absent)
                by_level = np.pad(category.tabulate_sums(rises) + absent, ((0, 1), (0, 0)))
                self._categories.append(category)
                self._tables.append(_TermTable(terms, by_level))

    def _sum_rows(self, rows: Ints) -> Floats:
        """The Gram matrix of [the tables' slots, the expanded terms, y, 1]."""
        design, slot_count, size = self._design, self._slot_starts[-1], self._is_expanded.sum()
        gram, cross = np.zeros((slot_count + size, slot_count + size)), np.zeros((slot_count, size))
        for block_rows, x in design.iter_blocks(rows, BLOCK_ROWS):
            features, block = self._encoding.apply(x), np.ones((size, len(x)))
            terms = [part.T for part in iter_term_blocks(self._expanded_basis, features)]
            np.concatenate(terms, axis=1, out=block[:-2])
            block[-2] = design.transform_target(block_rows) - self._center
            roots = np.sqrt(design.table.weight[block_rows])
            if (roots != 1).any():
                block *= roots
            gram[slot_count:, slot_count:] += block @ block.T
            if self._tables:
                slots, fractions = self._find_slots(x, features)
                upper = fractions * roots
                _add_slot_products(gram, cross, slots, roots - upper, upper, block.T.copy())
        gram[slot_count:, :slot_count] = cross.T
        return np.tril(gram) + np.tril(gram, -1).T

    def _find_slots(self, x: Floats, features: Floats) -> tuple[Ints, Floats]:
        """(tables, rows): each row's slot, and its fraction of the way to the next."""
        segments, fractions = find_segments(
            self._knots, torch.from_numpy(features.T[self._numbers])
        )
        levels = [
            each.find_indicators(x) % (len(each.frequencies) + 2) for each in self._categories
        ]
        slots = np.vstack([segments.numpy(), *levels]) + self._slot_starts[:-1, None]
        return slots.astype(np.uint32), np.pad(fractions.numpy(), ((0, len(levels)), (0, 0)))

    def _convert_slots(self, matrix: Floats) -> Floats:
        """Replace the rows of each table's slots by those of its terms."""
        converted = np.empty((len(self._is_expanded), matrix.shape[1]))
        *by_table, converted[self._is_expanded] = np.split(matrix, self._slot_starts[1:])
        for table, slots in zip(self._tables, by_table, strict=True):
            converted[table.terms] = table.values.T @ slots
        return converted


@compiled(fastmath=FASTMATH)
def _add_slot_products(
    gram: Floats, cross: Floats, slots: Ints, lower: Floats, upper: Floats, expanded: Floats
) -> None:
    """Add to the lower triangle of `gram`, and to the slots' `cross` products with `expanded`.

    `lower` and `upper` (tables, rows) are the weights of each row's slot and of the next.
    """
    for first in range(len(slots)):
        for second in range(first + 1):
            for row in range(len(expanded)):
                a, b = slots[first, row], slots[second, row]
                a_lower, a_upper = lower[first, row], upper[first, row]
                b_lower, b_upper = lower[second, row], upper[second, row]
                gram[a, b] += a_lower * b_lower
                gram[a, b + np.uint32(1)] += a_lower * b_upper
                gram[a + np.uint32(1), b] += a_upper * b_lower
                gram[a + np.uint32(1), b + np.uint32(1)] += a_upper * b_upper
    for row in range(len(expanded)):
        for first in range(len(slots)):
            a, a_lower, a_upper = slots[first, row], lower[first, row], upper[first, row]
            below, above, values = cross[a], cross[a + np.uint32(1)], expanded[row]
            for column in range(len(values)):
                below[column] += a_lower * values[column]
                above[column] += a_upper * values[column]
