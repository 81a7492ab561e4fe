"""Newton steps under ridge for many levels, without a dense Hessian of them all.

The levels of one category never share a row, so their block of the Hessian is diagonal. Eliminating
the largest such block leaves a small dense system, its Schur complement.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrs
from scipy.sparse import eye_array

from fitpath.inference.arrays import Floats, Mask
from fitpath.solvers.active_set import EPSILON
from fitpath.solvers.sparse import SparseFeatures, compute_gram

DAMPING = 1e-10  # exceeds the elimination's rounding error, where levels are redundant


class LevelsBlock:
    """The quadratic with Hessian X' diag(weight) X, in one output's `span` of a flat model.

    The first column of `x` is the intercept. `factors` are the other columns' penalty factors.
    """

    def __init__(
        self, x: SparseFeatures, weight: Floats, span: slice, factors: Floats | float = 1.0
    ) -> None:
        # Centred indicators would be dense, and differ only by a change of the intercept.
        self._span, self._offsets = span, x.merge_columns(0, x.offsets)
        self._factors = np.append(0, np.full(x.shape[1] - 1, factors))
        damping = DAMPING * weight.sum() or EPSILON
        weighted = x.indicators.T.multiply(weight).tocsr()
        level_gram = weighted @ x.indicators + damping * eye_array(len(x.offsets), format="csr")
        disjoint = _find_disjoint_levels(level_gram)
        self._eliminated = x.merge_columns(0, disjoint.astype(float)) > 0
        kept = replace(x, offsets=np.zeros_like(x.offsets)).compress(~self._eliminated, axis=1)
        self._diagonal = level_gram.diagonal()[disjoint]
        self._cross = kept.merge_columns(
            weighted[disjoint] @ x.dense, level_gram[disjoint][:, ~disjoint].toarray()
        )
        self._kept_gram = compute_gram(kept, weight) + damping * np.eye(kept.shape[1])
        self._cholesky_by_lam: dict[float, Floats] = {}

    def minimize(self, model: Floats, gradient: Floats, lam: float) -> None:
        """Move the flat `model`, in place, to the minimum of the quadratic plus lam * penalty."""
        parameters, gradient, eliminated = model[self._span], gradient[self._span], self._eliminated
        l2 = lam * self._factors
        slope = gradient + l2 * parameters + gradient[0] * self._offsets
        inverse = 1 / (self._diagonal + l2[eliminated])
        if lam not in self._cholesky_by_lam:
            correction = self._cross.T * inverse @ self._cross
            complement = self._kept_gram + np.diag(l2[~eliminated]) - correction
            self._cholesky_by_lam = {lam: np.linalg.cholesky(complement).T}
        step = np.empty(len(parameters))
        reduced_slope = slope[~eliminated] - slope[eliminated] * inverse @ self._cross
        step[~eliminated] = dpotrs(self._cholesky_by_lam[lam], reduced_slope)[0]
        step[eliminated] = (slope[eliminated] - self._cross @ step[~eliminated]) * inverse
        step[0] += self._offsets @ step
        parameters -= step


def _find_disjoint_levels(level_gram: Any) -> Mask:
    """Find the indicators of lower degree than all their neighbours: a large category's levels."""
    ranks = np.diff(level_gram.indptr).argsort().argsort()
    lowest_ranks = np.minimum.reduceat(ranks[level_gram.indices], level_gram.indptr[:-1])
    return np.asarray(lowest_ranks == ranks)
