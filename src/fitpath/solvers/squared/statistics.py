"""The sufficient statistics of weighted rows under squared loss."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fitpath.inference.arrays import Floats, Mask


@dataclass(frozen=True, eq=False)
class SufficientStatistics:
    """Weighted rows [X, y], as the Gram matrix [X, y]'[X, y] or as a factor F with that F'F.

    A factor is the R of a QR decomposition, which keeps the precision that the Gram matrix loses,
    or, where there are fewer rows than terms, the rows themselves.
    """

    matrix: Floats
    is_factor: bool
    total_weight: float  # of the rows
    intercept: float = 0.0  # the mean that was subtracted from y
    row_count: int = 0  # before the reduction
    is_level: Mask | None = None  # marks centred indicators that never share a row

    @property
    def term_count(self) -> int:
        """The number of columns of X."""
        return int(self.matrix.shape[1]) - 1

    @property
    def is_wide(self) -> bool:
        """Whether the factor is so much smaller than the Gram matrix that it should be used."""
        return self.is_factor and 2 * len(self.matrix) < self.term_count

    @cached_property
    def gram(self) -> Floats:
        """X'X."""
        if self.is_factor:
            x = np.ascontiguousarray(self.matrix[:, :-1])
            return x.T @ x
        return np.ascontiguousarray(self.matrix[:-1, :-1])

    @cached_property
    def moments(self) -> Floats:
        """X'y, followed by y'y."""
        return self.matrix[:, -1] @ self.matrix if self.is_factor else self.matrix[-1].copy()

    @cached_property
    def spectrum(self) -> tuple[Floats, Floats, Floats]:
        """s, V' and U'y of X = U s V', without the directions that are only rounding error."""
        # Zero columns are excluded, so that their weights are exactly zero.
        nonzero = np.flatnonzero(self.matrix[:, :-1].any(axis=0))
        # Over rows of repeated values, QR's errors add up to about 4 sqrt(rows) roundings.
        rounding_count = min(self.row_count, 16 * self.row_count**0.5) if self.is_factor else 0
        noise = np.finfo(float).eps * max(rounding_count, len(self.matrix), 16)
        if self.is_factor:
            left, values, right = np.linalg.svd(self.matrix[:, nonzero], full_matrices=False)
            significant = values > noise * values.max(initial=0)
            projections = self.matrix[:, -1] @ left[:, significant]
            values, right = values[significant], right[significant]
        else:
            squares, vectors = np.linalg.eigh(self.gram[np.ix_(nonzero, nonzero)])
            significant = squares > noise * squares.max(initial=0)
            values, right = np.sqrt(squares[significant]), vectors.T[significant]
            projections = right @ self.moments[nonzero] / values
        directions = np.zeros((len(values), self.term_count))
        directions[:, nonzero] = right
        return values, directions, projections

    def loses_precision(self, lam: float) -> bool:
        """Whether a ridge fit at this lam would lose over half its precision to the Gram matrix."""
        if self.is_factor:
            return False
        squares = self.spectrum[0] ** 2
        singular = len(squares) < np.count_nonzero(self.gram.diagonal())
        smallest = 0 if singular else squares.min(initial=np.inf)
        return bool(squares.max(initial=0) > 1e8 * (smallest + lam))

    def compute_squared_errors(self, weights: Floats) -> Floats:
        """Return |y - Xw|^2 for each row w of `weights` (models, terms)."""
        products = self.matrix[:, :-1] @ weights.T  # models, which are many, are the last axis
        if self.is_factor:
            products -= self.matrix[:, -1:]
            return np.asarray(np.einsum("ij,ij->j", products, products))
        errors = np.einsum("ij,ji->j", products[:-1], weights) - 2 * products[-1]
        return np.asarray(np.maximum(errors + self.matrix[-1, -1], 0))

    def compute_output_rms(self, weights: Floats, terms: list[int] | slice) -> float:
        """Return the RMS contribution of `terms` to the outputs of `weights` (outputs, terms)."""
        selected = weights[:, terms]
        if self.is_factor:
            squares = np.square(self.matrix[:, :-1][:, terms] @ selected.T).sum()
        else:
            squares = np.vdot(selected @ self.gram[terms][:, terms], selected)
        return float(np.sqrt(max(squares, 0) / self.total_weight))

    @cached_property
    def curvature(self) -> float:
        """The largest eigenvalue of X'X / n, which is at least 1 for standardised terms."""
        x = self.matrix[:, :-1]
        return max(
            1.0,
            compute_largest_eigenvalue(x @ x.T if self.is_wide else self.gram) / self.total_weight,
        )

    def compute_correlations(self, weights: Floats) -> Floats:
        """Return X'(y - Xw) for `weights` (terms,)."""
        if not weights.any():
            return self.moments[:-1].copy()
        if self.is_factor:
            x, y = self.matrix[:, :-1], self.matrix[:, -1]
            return np.asarray((y - x @ weights) @ x)
        return self.moments[:-1] - self.gram @ weights

    def select_terms(self, terms: Mask) -> SufficientStatistics:
        """Return the statistics of y and the `terms` that the mask selects."""
        columns = np.append(terms, True)
        matrix = self.matrix if self.is_factor else self.matrix[columns]
        return replace(self, matrix=matrix.compress(columns, axis=1), is_level=None)

    def scale_terms(self, scales: Floats) -> SufficientStatistics:
        """Return the statistics of y and the terms multiplied by `scales` (terms,)."""
        scales = np.append(scales, 1)
        matrix = self.matrix * scales
        return replace(self, matrix=matrix if self.is_factor else matrix * scales[:, None])

    def subtract_fit(self, weights: Floats) -> SufficientStatistics:
        """Return the statistics of the same terms, with y - Xw in place of y."""
        matrix = self.matrix.copy()
        matrix[:, -1] -= matrix[:, :-1] @ weights
        if not self.is_factor:
            matrix[-1] -= weights @ matrix[:-1]
        return replace(self, matrix=matrix)


def compute_largest_eigenvalue(square: Floats) -> float:
    """Return the largest eigenvalue of a positive semi-definite matrix."""
    if len(square) <= 300 or not square.any():
        return float(np.linalg.eigvalsh(square).max(initial=0))
    from scipy.sparse.linalg import eigsh

    # The eigenvalue's error is about the square of this tolerance.
    start = np.random.default_rng(0).normal(size=len(square))
    return float(eigsh(square, k=1, v0=start, tol=1e-4)[0][0])
