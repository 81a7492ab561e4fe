"""Expressing one design's polynomial terms in those of another, which centers its inputs nearby."""

from collections import defaultdict
from typing import Any

import numpy as np

from fitpath.inference.arrays import Floats
from fitpath.inference.basis import Basis, PolynomialBasis, Term

MAX_CENTER_DISTANCE = 0.05  # in standard deviations; beyond it, high powers would cancel


def build_rebasing_matrix(source: Basis, target: Basis) -> Any:
    """Return the sparse M for which M @ [1, terms of `source`, y] is [1, terms of `target`, y].

    The terms are unscaled. It returns None if the bases differ by more than a small shift and a
    scale of each factor.
    """
    from scipy import sparse

    if not (isinstance(source, PolynomialBasis) and isinstance(target, PolynomialBasis)):
        return None
    if source.terms != target.terms:
        return None
    means, inverse_scales = (each.numpy() for each in target.centering.buffers())
    source_means, source_inverse_scales = (each.numpy() for each in source.centering.buffers())
    if ((inverse_scales == 0) != (source_inverse_scales == 0)).any():
        return None
    slopes = inverse_scales / np.where(inverse_scales == 0, 1, source_inverse_scales)
    offsets: Floats = (source_means - means) * inverse_scales
    if np.abs(offsets).max(initial=0) > MAX_CENTER_DISTANCE:
        return None

    # A term is its first factor, slope * z + offset, times the polynomial of its other factors.
    polynomials: dict[Term, dict[Term, float]] = {(): {(): 1.0}}
    for term in target.terms:
        factor, polynomial = term[0], defaultdict[Term, float](float)
        for monomial, coefficient in polynomials[term[1:]].items():
            polynomial[tuple(sorted((factor, *monomial)))] += coefficient * slopes[factor]
            if offsets[factor]:
                polynomial[monomial] += coefficient * offsets[factor]
        polynomials[term] = polynomial
    indices = {term: index for index, term in enumerate(polynomials)}
    entries = [
        (coefficient, indices[term], indices[monomial])
        for term, polynomial in polynomials.items()
        for monomial, coefficient in polynomial.items()
    ]
    values, *coordinates = zip(*entries, (1.0, len(indices), len(indices)), strict=True)
    return sparse.csr_array((values, tuple(coordinates)))
