"""Setting a polynomial model's bounds, so that a mistyped input cannot give an absurd prediction.

Training rows lie within the bounds, so these do not change the fit at a given lam.
"""

from collections import defaultdict

import numpy as np

from fitpath.features.linear_design import LinearDesign
from fitpath.inference.arrays import Floats, Mask
from fitpath.inference.guard import ExtrapolationGuard
from fitpath.inference.links import IdentityLink, LogLink

CURVED_MARGIN = 0.25  # of a feature's range, and at most its standard deviation
LINEAR_MARGIN = 1.0  # of its range, where the prediction is linear in it
OUTPUT_MARGIN = 0.5  # of the target's range
MAX_TREND_FACTOR = 2.5  # on the log scale; with OUTPUT_MARGIN, 3.75 times the largest target
EXACT_FIT = 1e-6  # the unexplained fraction of the variance below which a fit is a law
# A feature's trend continues if it is significant, linear, and not an artifact of collinearity.
MIN_T_STATISTIC, MIN_LINEAR_FRACTION, MIN_UNIQUE_VARIANCE = 6, 0.98, 0.05
MAX_TREND_FEATURES = 500
MIN_COMMON_VARIANCE = 1.5  # of a principal component, in features; above 1, several share it
UNBOUNDED = np.array([[-np.inf], [np.inf]])


def build_guard(design: LinearDesign, weights: Floats | None) -> ExtrapolationGuard | None:
    """Return the guard for `weights` (outputs, terms), or for a user's module if they are None."""
    numbers, table, link = design.encoding.numbers, design.table, design.config.link
    count = len(numbers.columns)
    if not (count and design.feature_count):
        return None
    row_count = float(table.count_observations(design.rows).sum())
    is_overdetermined = row_count >= 2 * (design.feature_count + 1)
    noise_variance = 4.0 if table.classes else 1.0  # on the scale of a logit, or of a logarithm
    if weights is not None and isinstance(link, IdentityLink):
        statistics = design.statistics
        squared_error = statistics.compute_squared_errors(weights)[0]
        if is_overdetermined and squared_error <= EXACT_FIT * statistics.moments[-1]:
            return None
        noise_variance = squared_error / statistics.total_weight

    is_log, feature_terms = _is_logarithmic(design), _group_terms(design)
    is_date, is_curved = _find_dates(design), _find_curved(design)
    bounds = _compute_feature_bounds(design, is_curved)
    if weights is None:  # its trend cannot be continued
        bounds[:, is_date] = UNBOUNDED

    guard = ExtrapolationGuard(len(design.encoding.names), max(1, len(table.classes)))
    guard.feature_bounds.numpy()[:, :count] = bounds
    if not table.classes and (is_log or is_curved.any()):
        guard.output_bounds.numpy()[:] = _compute_output_bounds(design)
    if is_log:
        guard.max_trend.fill_(np.log(MAX_TREND_FACTOR))
    if weights is not None:
        slopes = guard.slopes.numpy()[:count, -len(weights) :]  # a binary model's first logit is 0
        can_project = ~is_curved & ~is_date & is_overdetermined
        weights, unique_variances = _separate_features(design, weights, feature_terms, can_project)
        is_candidate = is_date | (unique_variances >= MIN_UNIQUE_VARIANCE)
        for index in np.flatnonzero(is_candidate & np.isfinite(bounds[0])).tolist():
            slope, linear_fraction = _fit_trend(design, weights, index, feature_terms[index])
            information = row_count * unique_variances[index] * np.square(slope).max()
            is_significant = information >= MIN_T_STATISTIC**2 * noise_variance
            if is_date[index] or (is_significant and linear_fraction >= MIN_LINEAR_FRACTION):
                slopes[index] = slope / numbers.standard_deviations[index]
    return guard


def compute_scoring_bounds(design: LinearDesign) -> Floats:
    """Return the bounds of the numeric features other than dates, for scoring a path.

    Otherwise one held-out outlier would choose a lam that the guarded model does not need.
    """
    bounds = _compute_feature_bounds(design, _find_curved(design))
    return np.where(_find_dates(design), UNBOUNDED, bounds)


def _is_logarithmic(design: LinearDesign) -> bool:
    has_log_link = isinstance(design.config.link, LogLink)
    return has_log_link or design.response.transform.log_shift is not None


def _group_terms(design: LinearDesign) -> dict[int, list[int]]:
    """The indices of the terms that involve each feature."""
    feature_terms = defaultdict(list)
    for index, features in enumerate(design.basis.term_features):
        for feature in set(features):
            feature_terms[feature].append(index)
    return feature_terms


def _find_dates(design: LinearDesign) -> Mask:
    columns = design.encoding.numbers.columns
    return np.array([design.table.columns[column].kind == "date" for column in columns], bool)


def _find_curved(design: LinearDesign) -> Mask:
    """The numeric features in which the prediction is not linear."""
    is_curved = np.full(len(design.encoding.names), _is_logarithmic(design))
    multiplied = [feature for term in design.basis.term_features if term[1:] for feature in term]
    is_curved[multiplied] = True
    return is_curved[: len(design.encoding.numbers.columns)]


def _compute_feature_bounds(design: LinearDesign, is_curved: Mask) -> Floats:
    numbers = design.encoding.numbers
    low, high = numbers.transform_ranges()
    margins = np.minimum(CURVED_MARGIN * (high - low), numbers.standard_deviations)
    margins = np.where(is_curved, margins, LINEAR_MARGIN * (high - low))
    return np.where(high > low, [low - margins, high + margins], UNBOUNDED)


def _compute_output_bounds(design: LinearDesign) -> tuple[float, float]:
    """The margin above is in the target's units: half of a logarithm's range is too much."""
    y, offsets = design.table.y[design.rows], design.training_offsets
    y = y if offsets is None else y / np.exp(offsets)
    top = y.max() + OUTPUT_MARGIN * np.ptp(y)
    if isinstance(design.config.link, LogLink):
        return -np.inf, np.log(top) if top > 0 else np.inf
    low, high, upper = design.response.transform.apply(np.array([y.min(), y.max(), top]))
    return low - OUTPUT_MARGIN * (high - low), upper


def _separate_features(
    design: LinearDesign, weights: Floats, feature_terms: dict[int, list[int]], can_project: Mask
) -> tuple[Floats, Floats]:
    """Return the weights whose trends may continue, and each numeric feature's unique variance.

    That is the fraction which the other used features do not explain, or 1 / VIF. The weights of
    collinear features are reduced to their common components, which then count as their own.
    """
    columns = design.encoding.numbers.columns
    unique_variances = np.zeros(len(columns))
    if len(columns) > MAX_TREND_FEATURES:
        return weights, unique_variances
    used = [index for index in range(len(columns)) if weights[:, feature_terms[index]].any()]
    correlations = _compute_covariances(design, used, used) + 1e-9 * np.eye(len(used))
    unique_variances[used] = 1 / np.linalg.inv(correlations).diagonal()
    # A projected weight could have the sign that a monotone column forbids.
    monotone = design.config.monotone_columns
    is_eligible = np.array([design.table.columns[each].name not in monotone for each in columns])
    is_eligible &= can_project
    collinear = [i for i in used if is_eligible[i] and unique_variances[i] < MIN_UNIQUE_VARIANCE]
    variances, components = np.linalg.eigh(_compute_covariances(design, collinear, collinear))
    common, weights = components[:, variances >= MIN_COMMON_VARIANCE], weights.copy()
    weights[:, collinear] = weights[:, collinear] @ common @ common.T
    unique_variances[collinear] = 1
    return weights, unique_variances


def _fit_trend(
    design: LinearDesign, weights: Floats, feature: int, terms: list[int]
) -> tuple[Floats, float]:
    """Regress the feature's `terms` on it: the slopes by output, and the variance explained."""
    if len(terms) == 1:
        return weights[:, feature], 1.0
    slopes = weights[:, terms] @ _compute_covariances(design, terms, [feature])[:, 0]
    variance = design.statistics.compute_output_rms(weights, terms) ** 2
    return slopes, float(slopes @ slopes / (variance or 1))


def _compute_covariances(design: LinearDesign, first: list[int], second: list[int]) -> Floats:
    statistics, matrix = design.statistics, design.statistics.matrix
    if statistics.is_factor:
        return matrix[:, first].T @ matrix[:, second] / statistics.total_weight
    return matrix[np.ix_(first, second)] / statistics.total_weight
