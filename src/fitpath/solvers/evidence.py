"""A ridge penalty for each group of terms, chosen by maximizing the marginal likelihood.

The update is MacKay's, also known as Fellner-Schall: a group's prior variance is its sum of
squared weights over its effective degrees of freedom.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from fitpath.inference.arrays import Floats, Ints
from fitpath.solvers.active_set import solve_bounded_quadratic

MIN_FREEDOM = 0.05  # a group with fewer degrees of freedom vanishes, unless most groups have few
# A pool's typical variance counts as this many degrees of freedom: for each other group, at most.
FREEDOM_PER_GROUP, MAX_POOLED_FREEDOM = 0.125, 2.0


class Quadratic:
    """The sum over the outputs of w'Gw / 2 - m'w: a loss with its intercepts eliminated.

    `grams` are (outputs, terms, terms), and `moments` are (outputs, terms).
    """

    def __init__(self, grams: Floats, moments: Floats) -> None:
        self.grams, self.moments = grams, moments
        self._latest: tuple[Floats, tuple[Floats, Floats]] | None = None

    def minimize(self, penalties: Floats, signs: Floats) -> tuple[Floats, Floats]:
        """Add w'Pw / 2 for the diagonal `penalties`, and minimize subject to signs * w >= 0.

        Return the weights, and each one's effective degrees of freedom: both (outputs, terms).
        An infinite penalty gives a zero weight. A repeated `penalties` array is solved only once.
        """
        if self._latest and self._latest[0] is penalties:
            return self._latest[1]
        weights, degrees_of_freedom = np.zeros((2, *self.moments.shape))
        for output, (gram, moments) in enumerate(zip(self.grams, self.moments, strict=True)):
            terms = np.flatnonzero(np.isfinite(penalties))
            matrix = gram.take(terms, axis=0).take(terms, axis=1)
            matrix.flat[:: len(terms) + 1] += penalties[terms]
            if signs[terms].any():  # weights at their bound have no freedom
                optimum = solve_bounded_quadratic(matrix, moments[terms], signs[terms])
                is_free = (optimum != 0) | (signs[terms] == 0)
                terms, matrix = terms[is_free], matrix[np.ix_(is_free, is_free)]
            if not len(terms):
                continue
            factor, error = dpotrf(matrix.T, lower=True, overwrite_a=True)
            if error:
                raise np.linalg.LinAlgError("The penalized Gram matrix is not positive definite.")
            inverse = dtrtri(factor, lower=True, overwrite_c=True)[0]
            weights[output, terms] = (inverse @ moments[terms]) @ inverse
            degrees_of_freedom[output, terms] = 1 - penalties[terms] * np.einsum(
                "ij,ij->j", inverse, inverse
            )
        self._latest = (
            penalties,
            (np.where(signs * weights < 0, 0.0, weights), degrees_of_freedom.clip(0)),
        )
        return self._latest[1]


def update_variances(squares: Floats, degrees_of_freedom: Floats, pools: Ints) -> Floats:
    """Return each group's next prior variance; 0 removes the group.

    The arguments are (groups,): the sum of squared weights, the degrees of freedom, and an index
    that similar groups share. One weight is little evidence of a variance, so each estimate is
    shrunk to the geometric mean of its pool.
    """
    variances, is_kept = np.zeros(len(squares)), squares > 0
    if is_kept.any():
        is_kept &= degrees_of_freedom > MIN_FREEDOM * min(1, degrees_of_freedom[is_kept].mean())
        squares, degrees_of_freedom, pools = (
            squares[is_kept],
            degrees_of_freedom[is_kept],
            pools[is_kept],
        )
        group_weights = np.minimum(degrees_of_freedom, 1)
        log_sums = np.bincount(pools, group_weights * np.log(squares / degrees_of_freedom))
        typical = np.exp(log_sums[pools] / np.bincount(pools, group_weights)[pools])
        pooled = np.minimum(FREEDOM_PER_GROUP * (np.bincount(pools)[pools] - 1), MAX_POOLED_FREEDOM)
        variances[is_kept] = (squares + pooled * typical) / (degrees_of_freedom + pooled)
    return variances
