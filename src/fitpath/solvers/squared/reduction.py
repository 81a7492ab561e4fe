"""Reducing any number of rows, block by block, to sufficient statistics."""

from collections.abc import Iterable
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from fitpath.inference.arrays import Floats
from fitpath.inference.errors import InputError
from fitpath.solvers.squared.statistics import SufficientStatistics

MAX_CHEAP_QR_COST = 2_000_000  # rows x terms^2


def is_factor_preferred(rows: int, terms: int) -> bool:
    """Return whether to use QR, which keeps full precision but is slower unless rows are few."""
    return rows * terms**2 <= MAX_CHEAP_QR_COST or 2 * rows < terms


def compute_factor(blocks: Iterable[Tensor]) -> Floats:
    """Return the R of the QR decomposition of the rows of `blocks`, each (columns, rows)."""
    factor: Tensor | None = None
    for block in blocks:
        stacked = block if factor is None else torch.cat([factor.T, block], dim=1)
        factor = torch.linalg.qr(stacked.T, mode="r").R
    assert factor is not None
    return np.ascontiguousarray(factor.cpu().numpy())


def compute_block_gram(blocks: Iterable[Tensor]) -> Floats:
    """Return the Gram matrix of the rows of `blocks`, each (columns, rows)."""
    gram: Floats = reduce(Tensor.add_, map(_multiply_by_transpose, blocks)).cpu().numpy()
    return gram


def _multiply_by_transpose(block: Tensor) -> Tensor:
    if not block.is_cpu:
        return block @ block.T
    array = block.numpy()  # NumPy uses the symmetry, which halves the work
    return torch.from_numpy(array @ array.T)


def standardize_statistics(
    matrix: Floats, is_factor: bool, shift: Floats
) -> tuple[SufficientStatistics, Floats, Floats]:
    """Standardise the terms and centre y, given `matrix`, the reduction of [1, terms, y] - `shift`.

    Returns the statistics, and the terms' means and inverse scales (0 for a constant term).
    """
    weight = matrix[0, 0] ** 2 if is_factor else matrix[0, 0]
    offsets = matrix[0, 1:] / matrix[0, 0]
    if is_factor:  # the first reflection removed the means from the other columns
        centred = matrix[1:, 1:]
        squares = np.einsum("ij,ij->j", centred, centred)
    else:
        centred = matrix[1:, 1:] - np.outer(offsets, matrix[0, 1:])
        squares = centred.diagonal()
    if not np.isfinite(squares).all():
        raise InputError("The terms overflow: lower model.degree, or set model.center=true.")
    means = shift[1:] + offsets
    standard_deviations = np.sqrt(np.maximum(squares, 0) / weight)
    is_varying = standard_deviations > 16 * np.finfo(float).eps * np.abs(
        means
    )  # beyond rounding error
    inverse_scales = np.divide(
        1, standard_deviations, out=np.zeros_like(standard_deviations), where=is_varying
    )
    inverse_scales[-1] = is_varying[-1]
    return (
        rescale_statistics(centred, is_factor, inverse_scales, weight, means[-1]),
        means[:-1],
        inverse_scales[:-1],
    )


def rescale_statistics(
    matrix: Floats, is_factor: bool, inverse_scales: Floats, weight: float, intercept: float
) -> SufficientStatistics:
    """Return the statistics of the centred `matrix`, with each column times its inverse scale."""
    with np.errstate(all="ignore"):
        scaled = (
            matrix * inverse_scales
            if is_factor
            else matrix * inverse_scales * inverse_scales[:, None]
        )
    return SufficientStatistics(scaled, is_factor, float(weight), float(intercept))
