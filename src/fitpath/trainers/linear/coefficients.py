"""From weights on standardized polynomial terms to coefficients in the data's own units."""

import re
from collections import defaultdict
from itertools import compress

import numpy as np

from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.basis import Basis, PolynomialBasis, Term
from fitpath.inference.network import Network


def get_standardized_coefficients(network: Network) -> Floats:
    """Return (1 + terms, outputs): a linear network's intercepts and weights."""
    state = network.head.state_dict()
    return np.vstack([state["bias"].numpy(), state["weight"].numpy().T])


def unstandardize_coefficients(network: Network) -> Floats:
    """Return (1 + terms, outputs): the intercepts, and the coefficients of raw inputs' products."""
    standardized = get_standardized_coefficients(network)
    rows, columns, entries = _list_transform_entries(network.basis)
    # Shifting a polynomial's origin cancels digits, so the sums use the widest float there is.
    values = np.zeros(standardized.shape, np.longdouble)
    np.add.at(values, rows, entries[:, None] * standardized[columns])
    return values.astype(float)


def build_unstandardizing_matrix(basis: Basis) -> tuple[Floats, Floats]:
    """Return the matrix that `unstandardize_coefficients` applies, as rows and their scales.

    Each row's largest magnitude is 1, so that its squares neither underflow nor overflow.
    """
    rows, columns, entries = _list_transform_entries(basis)
    matrix = np.zeros((len(basis.terms) + 1,) * 2)
    np.add.at(matrix, (rows, columns), entries.astype(float))
    scales = np.abs(matrix).max(axis=1)
    return matrix / np.where(scales > 0, scales, 1)[:, None], scales


def _list_transform_entries(basis: Basis) -> tuple[Ints, Ints, Floats]:
    """The rows, columns and values of that matrix; entries at one position are summed."""
    assert isinstance(basis, PolynomialBasis)
    wide = np.longdouble
    centers, input_scales = (buffer.numpy().astype(wide) for buffer in basis.centering.buffers())
    means, term_scales = (buffer.numpy().astype(wide) for buffer in basis.scaling.buffers())
    indices = {term: index for index, term in enumerate([(), *basis.terms])}
    expansions: dict[Term, dict[Term, np.longdouble]] = {(): {(): wide(1)}}
    entries = [(0, 0, wide(1))]
    for index, term in enumerate(basis.terms):
        # A term is its first input, centered and scaled, times an earlier term.
        first, expansion = term[0], defaultdict[Term, np.longdouble](wide)
        for product, factor in expansions[term[1:]].items():
            expansion[(first, *product)] += factor * input_scales[first]
            expansion[product] -= factor * input_scales[first] * centers[first]
        expansions[term] = expansion
        for product, factor in expansion.items():
            entries.append((indices[product], index + 1, factor * term_scales[index]))
        entries.append((0, index + 1, -means[index] * term_scales[index]))
    rows, columns, values = map(np.array, zip(*entries, strict=True))
    return rows, columns, values


def normalize_term_name(name: str) -> str:
    """Remove a logarithm's shift from `name`, as that differs between subsets of the rows."""
    return re.sub(r"(?<=log\()[\d.e-]+\+", "", name)


def list_selected_terms(names: list[str], weights: Floats) -> list[str]:
    """Return the normalized `names` of the terms whose (outputs, terms) weights are not all 0."""
    return [normalize_term_name(name) for name in compress(names, weights.any(axis=0))]
