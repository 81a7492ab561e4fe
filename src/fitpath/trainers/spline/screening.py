"""Choosing pairs of variables by the score test of their products on a model's residuals."""

from itertools import product

import numpy as np

from fitpath.features.design import compute_row_offsets
from fitpath.features.sampling import subsample_rows
from fitpath.features.spline_design import SplineDesign, TermGroup, Variable
from fitpath.inference.arrays import Floats, Ints, Mask
from fitpath.inference.basis import Term
from fitpath.solvers.losses import Loss
from fitpath.trainers.spline.likelihood import compute_derivatives
from fitpath.trainers.spline.model import SplineModel, SplinePath

# A pair has a group of terms for each tier: those whose factors' orders have a product up to this.
TIER_LIMITS = (3, 10, 30)
MAX_ROWS, MAX_FACTORS, BLOCK_ROWS = 30_000, 400, 4096
MAX_ADDED_TERMS, ROWS_PER_ADDED_TERM = 300, 4  # in one stage


def count_added_terms(observation_count: float, output_count: int) -> int:
    """Return how many terms one stage may add."""
    return int(min(MAX_ADDED_TERMS / output_count**0.25, observation_count / ROWS_PER_ADDED_TERM))


def screen_pairs(
    design: SplineDesign, loss: Loss, model: SplineModel, allowed_pairs: Mask
) -> list[TermGroup]:
    """Return the groups of pair terms that `model` lacks most, by its training rows alone.

    `allowed_pairs` (columns, columns) marks the candidates.
    """
    variables = [each for each in design.variables if allowed_pairs[each.column].any()]
    if len(variables) < 2:
        return []
    used_features = np.array(model.basis.factor_features, int)
    owners, factors, orders, scales = _list_factors(
        variables, design.encoding.sources[used_features]
    )
    statistics = _compute_score_statistics(design, loss, model, factors)

    left, right = np.nonzero(owners[:, None] < owners)
    columns = np.array([each.column for each in variables])[owners]
    is_monotone = np.array([each.is_monotone for each in variables])[owners]
    tiers = np.searchsorted(TIER_LIMITS, orders[left] * orders[right])
    tier_counts = np.where(is_monotone[left] | is_monotone[right], 1, len(TIER_LIMITS))
    is_valid = (tiers < tier_counts) & allowed_pairs[columns[left], columns[right]]
    left, right, tiers = left[is_valid], right[is_valid], tiers[is_valid]
    codes = (owners[left] * len(variables) + owners[right]) * len(TIER_LIMITS) + tiers
    codes, candidates, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    # What a shared prior variance would gain, if the products were uncorrelated.
    ratios = np.maximum(np.bincount(candidates, statistics[left, right]) / sizes, 1)
    output_count = model.linear.intercepts.size
    free_count = max(1, output_count - 1)  # the classes' scores sum to zero
    gains = free_count * sizes * (ratios - 1 - np.log(ratios)) / 2

    def build_group(candidate: int) -> TermGroup:
        first, second = left[candidates == candidate], right[candidates == candidate]
        pair, code = (variables[owners[first[0]]], variables[owners[second[0]]]), codes[candidate]
        terms: list[Term]
        if any(each.is_monotone for each in pair):
            terms = list(product(*(each.nonnegative_factors.tolist() for each in pair)))
            return TermGroup("pair", terms, np.ones(len(terms)), 1, code)
        terms = list(zip(factors[first].tolist(), factors[second].tolist(), strict=True))
        products = scales[first] * scales[second]
        return TermGroup("pair", terms, products / products.max(), 0, code)

    is_new = ~np.isin(codes, [group.candidate for group in model.groups])
    min_gain = np.log(1 + len(gains))  # the best of that many useless candidates gains less
    eligible = np.flatnonzero(is_new & (gains > min_gain))
    budget, groups = count_added_terms(design.observation_count, output_count), []
    for candidate in eligible[np.argsort(-(gains / np.sqrt(sizes))[eligible], kind="stable")]:
        if sizes[candidate] <= budget:
            groups.append(build_group(candidate))
            budget -= len(groups[-1].terms)
    return groups


def _list_factors(variables: list[Variable], used_columns: Ints) -> tuple[Ints, Ints, Ints, Floats]:
    """Each factor's variable, index, order and scale.

    A wide table keeps the coarsest factors, and among equals those of `used_columns`.
    """
    owners = np.repeat(np.arange(len(variables)), [len(each.factors) for each in variables])
    factors = np.concatenate([each.factors for each in variables])
    orders = np.concatenate([each.orders for each in variables])
    scales = np.concatenate([each.scales for each in variables])
    is_unused = ~np.isin([each.column for each in variables], used_columns)[owners]
    kept = np.sort(np.lexsort([is_unused, orders])[:MAX_FACTORS])
    return owners[kept], factors[kept], orders[kept], scales[kept]


def _compute_score_statistics(
    design: SplineDesign, loss: Loss, model: SplineModel, factors: Ints
) -> Floats:
    """(factors, factors): each product's squared score over its variance, about 1 for noise."""
    output_count = model.linear.intercepts.size
    sample = subsample_rows(design.rows, int(MAX_ROWS / output_count**0.5))
    residuals, deviations = _compute_residuals(design, loss, model, sample)
    terms: list[Term] = [(factor,) for factor in factors.tolist()]
    basis = design.build_basis([TermGroup("smooth", terms, np.ones(len(terms)))])
    scores, variances = np.zeros((2, output_count, len(factors), len(factors)))
    for start in range(0, len(sample), BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        values = design.compute_terms(basis, sample[block]).T.astype(np.float32)
        squares = values**2
        for output in range(output_count):
            scores[output] += (values * residuals[output, block].astype(np.float32)) @ values.T
            scaled = squares * deviations[output, block].astype(np.float32)
            variances[output] += scaled @ scaled.T
    return np.asarray((scores**2 / np.where(variances > 0, variances, np.inf)).mean(axis=0))


def _compute_residuals(
    design: SplineDesign, loss: Loss, model: SplineModel, rows: Ints
) -> tuple[Floats, Floats]:
    """(outputs, rows): the weighted gradients and their standard deviations, in a unit near 1."""
    table, path = design.table, SplinePath([model])
    outputs = [
        path.compute_outputs(design.encoding.apply(x))[0] for _, x in design.iter_blocks(rows)
    ]
    y, offsets = design.transform_target(rows), compute_row_offsets(table, rows)
    gradients, curvatures = compute_derivatives(loss, np.concatenate(outputs), y, offsets)
    weight = design.get_loss_weights(rows)
    counts = 1 if table.frequency is None else table.frequency[rows]
    residuals = gradients.T * weight
    residuals /= np.abs(residuals).max() or 1
    # The residuals understate the variance where a rare class is absent, and the curvatures do
    # where the noise is uneven, so the two estimates are averaged.
    observed, expected = residuals**2 / counts, curvatures.T * weight**2 / counts
    expected *= observed.sum(axis=1, keepdims=True) / expected.sum(axis=1, keepdims=True)
    return residuals, np.sqrt((observed + expected) / 2)
