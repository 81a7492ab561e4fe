"""Duality gaps, which bound how far an objective is above its minimum."""

from fitpath.inference.arrays import Floats
from fitpath.inference.elastic_net import ElasticNetKernel

TOLERANCE = 1e-8  # the relative gap of an exact fit


def compute_squared_loss_gaps(
    kernel: ElasticNetKernel,
    lams: Floats,
    weights: Floats,
    correlations: Floats,
    squared_errors: Floats,
) -> Floats:
    """Return the absolute gaps (lams,) of |y - Xw|^2 / 2 + lam * penalty(w).

    `weights` and `correlations`, X'(y - Xw), are (lams, terms); `squared_errors` are |y - Xw|^2.
    """
    scales, gaps = kernel.compute_gap(weights, correlations, lams)
    return gaps + (1 - scales) ** 2 / 2 * squared_errors
