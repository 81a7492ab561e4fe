"""Features of which most are indicators, and the operations that solvers need on them.

A column of a thousand levels has one nonzero in each row. Centring would fill in the zeros, so it
is stored separately, as an offset for each column.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fitpath.inference.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class SparseFeatures:
    """An array (rows, columns): `indicators - offsets` where `is_indicator`, else `dense`."""

    dense: Floats
    indicators: Any  # a SciPy CSR array
    offsets: Floats
    is_indicator: Mask

    __array_ufunc__ = None  # so that an array on the left of @ defers to `__rmatmul__`

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.is_indicator)

    @property
    def T(self) -> _Transposed:
        return _Transposed(self)

    @cached_property
    def dense_columns(self) -> Ints:
        """The indices of the columns that `dense` holds."""
        return np.flatnonzero(~self.is_indicator)

    @cached_property
    def kernel_arguments(self) -> tuple[Any, Floats, Any]:
        """The first three arguments of each function in `sparse_kernels`."""
        csr = self.indicators.indptr, self.indicators.indices, self.indicators.data
        return csr, self.offsets, np.flatnonzero(self.is_indicator).astype(np.uint64)

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: Any) -> SparseFeatures:
        if isinstance(rows, slice) and range(len(self))[rows] == range(len(self)):
            return self  # SciPy would copy the indicators
        return replace(self, dense=self.dense[rows], indicators=self.indicators[rows])

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        full, entries = np.zeros(self.shape), self.indicators.tocoo()
        full[:, ~self.is_indicator] = self.dense
        full[entries.row, np.flatnonzero(self.is_indicator)[entries.col]] = entries.data
        return full - self.merge_columns(0, self.offsets) if self.offsets.any() else full

    def __rmatmul__(self, by_row: Floats) -> Floats:
        from fitpath.solvers.sparse_kernels import fill_sums

        vectors = np.ascontiguousarray(np.atleast_2d(by_row), np.float64)
        sums = np.empty((len(vectors), len(self.is_indicator)))
        sums[:, self.dense_columns] = sum_rows(vectors, self.dense)
        fill_sums(*self.kernel_arguments, vectors, sums)
        return sums.reshape(*by_row.shape[:-1], len(self.is_indicator))

    def compress(self, columns: Mask, axis: int) -> SparseFeatures:
        """Select the `columns` of a mask, as `ndarray.compress` does; `axis` must be 1."""
        assert axis == 1
        selected, dense = (
            columns[self.is_indicator],
            self.dense.compress(columns[~self.is_indicator], axis=1),
        )
        return SparseFeatures(
            dense, self.indicators[:, selected], self.offsets[selected], self.is_indicator[columns]
        )

    def merge_columns(self, dense: Floats | float, indicators: Floats) -> Floats:
        """Interleave values for the `dense` columns and the `indicators` along the last axis."""
        values = np.empty((*indicators.shape[:-1], len(self.is_indicator)))
        values[..., ~self.is_indicator], values[..., self.is_indicator] = dense, indicators
        return values


@dataclass(frozen=True)
class _Transposed:
    x: SparseFeatures

    __array_ufunc__ = None

    def __rmatmul__(self, weights: Floats) -> Floats:
        from fitpath.solvers.sparse_kernels import add_outputs

        products: Floats = weights.take(self.x.dense_columns, axis=1) @ self.x.dense.T
        add_outputs(*self.x.kernel_arguments, np.ascontiguousarray(weights, np.float64), products)
        return products


Features = Floats | SparseFeatures


def sum_rows(by_row: Floats, x: Features) -> Floats:
    """Return `by_row @ x`. That operator holds the GIL for a small result; `np.dot` does not."""
    is_contiguous = isinstance(x, np.ndarray) and x.flags.forc  # or np.dot would copy it
    return np.asarray(np.dot(by_row, x) if is_contiguous else by_row @ x)


def add_intercept(x: Features, *last: Floats) -> Features:
    """Return a column of ones, then `x`, then the `last` columns, each (rows,)."""
    if isinstance(x, SparseFeatures):
        is_indicator = np.pad(x.is_indicator, (1, len(last)))
        return replace(
            x, dense=np.asarray(add_intercept(x.dense, *last)), is_indicator=is_indicator
        )
    columns = np.empty((1 + x.shape[1] + len(last), len(x)))  # thin products read these fastest
    return np.concatenate([np.ones((1, len(x))), x.T, *(c[None] for c in last)], out=columns).T


def compute_squared_norms(x: Features) -> Floats:
    """Return the squared norm of each row of `x`."""
    if not isinstance(x, SparseFeatures):
        return np.asarray(np.einsum("ij,ij->i", x, x))  # vecdot is slow on column-major arrays
    indicator_norms = x.indicators.power(2).sum(axis=1) - 2 * (x.indicators @ x.offsets)
    return np.asarray(compute_squared_norms(x.dense) + indicator_norms + x.offsets @ x.offsets)


def compute_gram(x: Features, weight: Floats) -> Floats:
    """Return X' diag(weight) X."""
    if not isinstance(x, SparseFeatures):
        scaled = x * np.sqrt(weight)[:, None]
        return sum_rows(scaled.T, scaled)
    from fitpath.solvers.sparse_kernels import add_gram

    matrix, weighted = np.zeros((len(x.is_indicator), len(x.is_indicator))), x.dense.T * weight
    add_gram(*x.kernel_arguments, np.ascontiguousarray(weight, np.float64), matrix)
    matrix[x.dense_columns] = cross = weighted @ x
    matrix[:, x.dense_columns] = cross.T
    return matrix
