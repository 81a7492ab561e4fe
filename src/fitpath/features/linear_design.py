"""A design whose features are a basis's standardized terms, which are never all held at once."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial, reduce
from itertools import compress, starmap
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fitpath.features.design import BLOCK_CELLS, Design, DesignConfig, split_block
from fitpath.features.encoding import encode_sparse_indicators
from fitpath.features.rebasing import build_rebasing_matrix
from fitpath.inference.arrays import Floats, Ints, Mask
from fitpath.inference.basis import Basis, PolynomialFeatures
from fitpath.inference.links import IdentityLink
from fitpath.memory import require_memory
from fitpath.reading.table import Table
from fitpath.solvers.sparse import Features, SparseFeatures, add_intercept, compute_gram
from fitpath.solvers.squared.reduction import (
    compute_block_gram,
    compute_factor,
    is_factor_preferred,
    rescale_statistics,
    standardize_statistics,
)
from fitpath.solvers.squared.statistics import SufficientStatistics

GPU_BLOCK_CELLS = 1 << 24  # launching a kernel takes longer than its work on a smaller block

type RowCounter = Callable[[int], None]  # is called with the size of each block that was summed


def _ignore_rows(row_count: int) -> None:
    pass


class LinearDesign(Design):
    """Scales the basis that `build_basis` makes, and holds the rows' `statistics`.

    `pooled` is the design of all the rows of `config.partition`. Where this one's terms are linear
    combinations of its terms, it needs no pass over the rows.
    """

    def __init__(
        self,
        table: Table,
        rows: Ints,
        config: DesignConfig,
        build_basis: Callable[[Design], Basis],
        count_rows: RowCounter = _ignore_rows,
        pooled: LinearDesign | None = None,
    ) -> None:
        super().__init__(table, rows, config)
        self._pooled = pooled
        self.basis = build_basis(self)
        # (2, numeric features), within which other rows are held when a path is scored on them
        self.scoring_bounds: Floats | None = None
        terms = self.basis.term_features
        self.feature_count = count = len(terms)
        # A level that is multiplied by another feature must be dense.
        is_multiplied = any(self._sparse_mask[list(term)].any() for term in terms if term[1:])
        self._sparse_mask &= not is_multiplied
        self._sparse_mask = np.array([self._sparse_mask[term[0]] for term in terms], bool)
        cell_count = 4 * config.design_count * min(2 * len(rows), count) * count
        require_memory(cell_count, f"Fitting {count:,} terms")
        as_factor = is_factor_preferred(len(rows), count)
        self.statistics, means, inverse_scales = self._standardize(as_factor, count_rows)
        self.basis.scaling.mean.numpy()[:] = means
        self.basis.scaling.inverse_scale.numpy()[:] = inverse_scales
        self._held_out: tuple[Ints, SufficientStatistics] | None = None

    @property
    def term_names(self) -> list[str]:
        """The name of each term, such as x^2*z."""
        return self.basis.format_term_names(self.encoding.names)

    @property
    def output_scale(self) -> float:
        """The standard deviation of the transformed target, or 1 under any other link."""
        variance = self.statistics.moments[-1] / self.statistics.total_weight
        is_identity = isinstance(self.config.link, IdentityLink)
        return (float(np.sqrt(variance)) or 1.0) if is_identity else 1.0

    def compute_features(self, x: Floats) -> Features:
        """Map a raw matrix to (rows, terms)."""
        if self.is_sparse:
            scaling = self.basis.scaling
            return self._compute_sparse_terms(
                x, scaling.mean.numpy(), scaling.inverse_scale.numpy()
            )
        terms: Tensor = self.basis(self._clip_to_scoring_bounds(self.encoding.apply(x)))
        return terms.numpy()

    def ensure_qr_precision(self, lam: float) -> None:
        """If the Gram matrix is too coarse for a ridge fit at `lam`, replace it by a QR factor."""
        if self.statistics.loses_precision(lam):
            self.statistics = self._standardize(as_factor=True)[0]

    def compute_held_out_statistics(self, rows: Ints) -> SufficientStatistics:
        """Return the statistics of other `rows`, under the training rows' scaling."""
        if self._held_out is None or self._held_out[0] is not rows:  # each path asks for the same
            scaling, as_factor = (
                self.basis.scaling,
                is_factor_preferred(len(rows), self.feature_count),
            )
            shift = np.concatenate([[0], scaling.mean.numpy(), [self.statistics.intercept]])
            matrix = self._reduce_rows(rows, shift, as_factor)[int(not as_factor) :, 1:]
            scales, weight = (
                np.append(scaling.inverse_scale.numpy(), 1),
                self.table.weight[rows].sum(),
            )
            self._held_out = rows, rescale_statistics(matrix, as_factor, scales, weight, shift[-1])
        return self._held_out[1]

    def _clip_to_scoring_bounds(self, features: Floats) -> Tensor:
        if (bounds := self.scoring_bounds) is not None:
            numbers = features[:, : bounds.shape[1]]
            np.clip(numbers, bounds[0], bounds[1], out=numbers)
        return torch.from_numpy(features)

    def _standardize(
        self, as_factor: bool, count_rows: RowCounter = _ignore_rows
    ) -> tuple[SufficientStatistics, Floats, Floats]:
        # Sums about an approximate center do not cancel. A median gives a constant column zeros.
        first_rows = self.rows[:255]
        sample = self._expand_block(first_rows, self.table.take_rows(first_rows))
        shift = self._shift = np.append(0, sample[1:].median(dim=1).values.cpu().numpy())
        with np.errstate(all="ignore"):
            reduced = self._reduce_rows(self.rows, shift, as_factor, count_rows)
            statistics, means, inverse_scales = standardize_statistics(reduced, as_factor, shift)
        is_level = self._find_largest_category() & (inverse_scales != 0)
        return (
            replace(statistics, row_count=len(self.rows), is_level=is_level),
            means,
            inverse_scales,
        )

    def _find_largest_category(self) -> Mask:
        """Mark the terms that are the indicators of the one-hot category with the most levels."""
        start, largest = self.encoding.numeric_count, range(0)
        for group in self.encoding.categories:
            features = range(start, start := start + len(group.frequencies))
            largest = largest if group.is_cumulative else max(largest, features, key=len)
        terms = self.basis.term_features
        return np.array([len(term) == 1 and term[0] in largest for term in terms], bool)

    def _reduce_rows(
        self, rows: Ints, shift: Floats, as_factor: bool, count_rows: RowCounter = _ignore_rows
    ) -> Floats:
        """The Gram matrix of [1, terms, y] - shift, or its QR factor."""
        if as_factor:
            return compute_factor(
                block
                for block_rows, x in self.table.iter_blocks(rows)
                for block in self._iter_shifted_blocks(shift, count_rows, block_rows, x)
            )
        sum_block = partial(self._sum_block, shift, count_rows)
        partition, pooled = self.config.partition, self._pooled
        # A sparse Gram matrix takes longer to store than to sum, so sharing it gains nothing.
        if partition and not self.is_sparse and (parts := partition.find_parts(rows)):
            if pooled is None:
                return partition.sum_parts("gram", parts, sum_block, operator.add)
            if (matrix := self._build_rebasing_matrix(pooled, shift)) is not None:
                count_rows(len(rows))
                gram = pooled._reduce_rows(rows, pooled._shift, as_factor=False)
                return np.asarray(matrix @ (matrix @ gram).T)
        return reduce(operator.add, starmap(sum_block, self.table.iter_blocks(rows)))

    def _build_rebasing_matrix(self, pooled: LinearDesign, shift: Floats) -> Any:
        """The map from the shifted [1, terms, y] of `pooled` to this design's, if there is one."""
        from scipy import sparse

        numbers, pooled_numbers = self.encoding.numbers, pooled.encoding.numbers
        # Clipping is monotone, so the encodings agree on every value if they do on the extremes.
        extremes = self._clip_to_scoring_bounds(
            replace(numbers, ranges=pooled_numbers.ranges).transform_ranges()
        )
        levels = zip(self.encoding.categories, pooled.encoding.categories, strict=False)
        is_equivalent = (
            self.encoding.names == pooled.encoding.names
            and self.response.transform == pooled.response.transform
            and not len(pooled_numbers.flagged)  # each fold imputes its own means
            and np.array_equal(extremes, pooled_numbers.transform_ranges())
            and all(np.array_equal(own.indices, other.indices) for own, other in levels)
        )
        matrix = build_rebasing_matrix(pooled.basis, self.basis) if is_equivalent else None
        if matrix is None:
            return None
        constants = sparse.csr_array((matrix @ pooled._shift - shift)[:, None])
        constants.resize(matrix.shape)
        return matrix + constants

    def _sum_block(self, shift: Floats, count_rows: RowCounter, rows: Ints, x: Floats) -> Floats:
        """The Gram matrix of [1, terms, y] - shift for `rows`, whose raw matrix is `x`."""
        if not self.is_sparse:
            return compute_block_gram(self._iter_shifted_blocks(shift, count_rows, rows, x))
        terms = self._compute_sparse_terms(x, shift[1:-1], np.ones(self.feature_count))
        y = self.transform_target(rows) - shift[-1]
        count_rows(len(rows))
        return compute_gram(add_intercept(terms, y), self.table.weight[rows])

    @cached_property
    def _dense_products(self) -> PolynomialFeatures:
        return PolynomialFeatures(list(compress(self.basis.terms, ~self._sparse_mask)))

    def _compute_sparse_terms(
        self, x: Floats, means: Floats, inverse_scales: Floats
    ) -> SparseFeatures:
        mask = self._sparse_mask
        factors = self.basis.compute_factors(
            self._clip_to_scoring_bounds(self.encoding.encode_numbers(x))
        )
        dense = (self._dense_products(factors).numpy() - means[~mask]) * inverse_scales[~mask]
        indicators = encode_sparse_indicators(self.encoding.categories, x)
        indicators.data *= inverse_scales[mask][indicators.indices]
        return SparseFeatures(dense, indicators, (means * inverse_scales)[mask], mask)

    def _iter_shifted_blocks(
        self, shift: Floats, count_rows: RowCounter, rows: Ints, x: Floats
    ) -> Iterator[Tensor]:
        center = torch.from_numpy(shift[:, None]).to(self.config.device)
        size = (BLOCK_CELLS if center.is_cpu else GPU_BLOCK_CELLS) // len(shift)
        for block_rows, block_x in split_block(rows, x, size):
            block = self._expand_block(block_rows, block_x).sub_(center)
            weight = self.table.weight[block_rows]
            if (weight != 1).any():
                block.mul_(torch.from_numpy(np.sqrt(weight)).to(block.device))
            yield block
            count_rows(len(block_rows))

    def _expand_block(self, rows: Ints, x: Floats) -> Tensor:
        """[1, unscaled terms, y] as (columns, rows), on the training device."""
        features = torch.empty((len(x), 0), dtype=torch.float64)
        if self.feature_count:  # the baseline would spend its time on indicators that it ignores
            features = self._clip_to_scoring_bounds(self.encoding.apply(x))
        factors = self.basis.compute_factors(features).to(self.config.device)
        block = factors.new_empty((self.feature_count + 2, len(x)))
        block[0] = 1
        self.basis.products.fill(block[1:-1], factors.T)
        block[-1] = torch.from_numpy(self.transform_target(rows))
        return block
