"""The exponentials and logarithms of a softmax, which are most of the work of fitting classes.

Without AVX-512, NumPy does not vectorise them. PyTorch is as fast as this loop, but its threads
and NumPy's spin while they wait, so alternating it with matrix products is ten times slower.
"""

import math

import numpy as np

from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.compiled import compiled

MIN_LOGIT = -100.0  # a much lower one gives subnormal products, which are slow
_ROUNDING_CONSTANT = 1.5 * 2**52  # adding it leaves the nearest integer in the lowest bits
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # k * high is exact
_SQRT_HALF_BITS = int(np.float64(0.5**0.5).view(np.int64))
_EXP_COEFFICIENTS = tuple(1 / math.factorial(power) for power in range(13))
_ATANH_COEFFICIENTS = tuple(1 / power for power in range(19, 0, -2))


@compiled(fastmath={"contract"}, inline="always")
def _exponentiate_logit(logit: float) -> float:
    # exp(logit) = 2^exponent * exp(remainder), where |remainder| <= ln(2) / 2.
    logit = MIN_LOGIT if logit < MIN_LOGIT else logit
    rounded = np.float64(logit * (1 / math.log(2)) + _ROUNDING_CONSTANT)
    exponent = rounded - _ROUNDING_CONSTANT
    remainder = logit - exponent * _LN2_HIGH - exponent * _LN2_LOW
    # The even and the odd powers form two chains, which the processor overlaps.
    square, odd = remainder * remainder, _EXP_COEFFICIENTS[11]
    even = _EXP_COEFFICIENTS[12] * square + _EXP_COEFFICIENTS[10]
    for index in range(4, -1, -1):
        even = even * square + _EXP_COEFFICIENTS[2 * index]
        odd = odd * square + _EXP_COEFFICIENTS[2 * index + 1]
    power = np.int64((rounded.view(np.int64) + 1023) << 52).view(np.float64)
    return float((even + odd * remainder) * power)


@compiled(fastmath={"contract"}, inline="always")
def _compute_logarithm(total: float) -> float:
    # total = 2^exponent * mantissa, and log(mantissa) = 2 atanh((mantissa - 1) / (mantissa + 1)).
    bits = np.float64(total).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    ratio, series = (mantissa - 1) / (mantissa + 1), 0.0
    for coefficient in _ATANH_COEFFICIENTS:
        series = series * (ratio * ratio) + coefficient
    propagated_nan = total - total  # the bit operations would hide a NaN
    return float(2 * ratio * series + np.int32(exponent) * math.log(2) + propagated_nan)


@compiled(fastmath={"contract"})
def exponentiate(logits: Floats) -> Floats:
    """Exponentiate non-positive `logits` (classes, rows) in place, and return each row's sum."""
    totals = np.zeros(logits.shape[1])
    for label in range(len(logits)):
        values = logits[label]
        for row in range(len(values)):
            values[row] = _exponentiate_logit(values[row])
            totals[row] += values[row]
    return totals


@compiled(fastmath={"contract"})
def compute_log_losses(logits: Floats, labels: Ints) -> tuple[Floats, Floats]:
    """Return the log losses and the softmax's denominators, both (rows,).

    Replaces `logits` (classes, rows) by the numerators.
    """
    class_count, row_count = logits.shape
    largest, losses, totals = np.empty(row_count), np.empty(row_count), np.zeros(row_count)
    for row in range(row_count):
        largest[row] = -np.inf
    for label in range(class_count):
        values = logits[label]
        for row in range(row_count):
            largest[row] = values[row] if values[row] > largest[row] else largest[row]
    for row in range(row_count):
        losses[row] = largest[row] - logits[np.uint64(labels[row]), row]
    for label in range(class_count):
        values = logits[label]
        for row in range(row_count):
            values[row] = _exponentiate_logit(values[row] - largest[row])
            totals[row] += values[row]
    for row in range(row_count):
        losses[row] += _compute_logarithm(totals[row])
    return losses, totals


@compiled(fastmath={"contract"})
def apply_softmax(logits: Floats, labels: Ints, weight: Floats, residuals: Floats) -> Floats:
    """Replace `logits` (classes, rows) by probabilities, and return the log losses (rows,).

    Fills `residuals` with weight * (probability - indicator of `labels`).
    """
    losses, scales = compute_log_losses(logits, labels)
    for row in range(len(scales)):
        scales[row] = 1 / scales[row]
    for label in range(len(logits)):
        values, out = logits[label], residuals[label]
        for row in range(len(scales)):
            values[row] *= scales[row]
            out[row] = (values[row] - (labels[row] == label)) * weight[row]
    return losses


@compiled(fastmath={"contract"})
def apply_sigmoid(logits: Floats, labels: Ints, weight: Floats, probabilities: Floats) -> Floats:
    """`apply_softmax` for two classes, with one exponential for each row.

    Replaces the second class's `logits` (rows,) by residuals, and fills `probabilities` (2, rows).
    """
    losses, firsts, seconds = np.empty(len(logits)), probabilities[0], probabilities[1]
    for row in range(len(logits)):
        firsts[row] = _exponentiate_logit(-abs(logits[row]))
    for row in range(len(logits)):
        losses[row] = _compute_logarithm(1 + firsts[row])
    for row in range(len(logits)):
        logit, odds = logits[row], firsts[row]
        larger = 1 / (1 + odds)
        first = firsts[row] = odds * larger if logit > 0 else larger
        second = seconds[row] = larger if logit > 0 else odds * larger
        losses[row] += abs(logit) if (logit > 0) != (labels[row] > 0) else 0.0
        logits[row] = (-first if labels[row] > 0 else second) * weight[row]
    return losses


@compiled(fastmath={"contract"})
def sum_log_totals(
    totals: Floats, margins: Floats, factor: float, fractions: Floats, weight: Floats
) -> Floats:
    """Return the weighted sum of log(`totals`) after each round raises one logit of each row.

    `totals` (rows,) are the softmax's denominators, relative to the largest term. The raised logit
    is `factor * margins` (rounds, rows) above the previous largest, and `fractions` (rounds,) of
    its term are new.
    """
    sums, terms = np.empty(len(margins)), np.empty(len(totals))
    for index in range(len(margins)):
        values, fraction, total = margins[index], fractions[index], 0.0
        for row in range(len(totals)):
            ratio, old = _exponentiate_logit(-factor * abs(values[row])), totals[row]
            totals[row] = old * ratio + fraction if values[row] > 0 else old + ratio * fraction
        for row in range(len(totals)):
            terms[row] = weight[row] * _compute_logarithm(totals[row])
        for row in range(len(totals)):
            total += terms[row]
        sums[index] = total
    return sums
