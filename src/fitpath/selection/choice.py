"""Choosing among candidates that are ordered from the simplest model to the most complex."""

from dataclasses import dataclass

import numpy as np

from fitpath.inference.arrays import Floats

ROUNDING = 1e-9  # a relative difference of scores that may be rounding error


def compute_mean_and_error(scores: Floats, repeat_count: int = 1) -> tuple[Floats, Floats]:
    """Return the mean over the first axis and its standard error, omitting NaN.

    The error of a single score is NaN. Folds that are repeated `repeat_count` times reuse the same
    rows, so they do not reduce it.
    """
    with np.errstate(all="ignore"):
        is_defined = ~np.isnan(scores)
        count = is_defined.sum(axis=0)
        mean = np.where(is_defined, scores, 0).sum(axis=0) / count
        norm = np.hypot.reduce(np.where(is_defined, scores - mean, 0), axis=0)
        return mean, norm * np.sqrt(repeat_count / (count - 1) / count)


def weight_fold_scores(scores: Floats, fold_weights: Floats) -> Floats:
    """Return (folds, ...) pseudo-values whose plain mean and error are the weighted ones.

    Everything that averages or compares folds can then ignore their weights.
    """
    if not len(scores) or np.ptp(fold_weights) <= ROUNDING * fold_weights.max():
        return scores
    weights = np.where(np.isnan(scores), 0, fold_weights.reshape(-1, *[1] * (scores.ndim - 1)))
    with np.errstate(all="ignore"):
        fractions = weights / weights.sum(axis=0)
        mean = np.nansum(fractions * scores, axis=0)
        weighted = mean + fractions * np.count_nonzero(weights, axis=0) * (scores - mean)
    return np.where(np.isfinite(mean), weighted, scores)


@dataclass(frozen=True)
class SelectionRule:
    """By default, the candidate of the lowest loss is chosen."""

    one_standard_error: bool = False  # choose the simplest within one standard error of that
    # With a margin, the last candidate is kept unless the lowest is better by that many paired
    # standard errors, and by `min_gain` of its loss.
    margin: float = 0
    min_gain: float = ROUNDING
    decisive_gain: float = np.inf  # a fraction of its loss that suffices without the margin
    loss_floor: float = -np.inf  # lower losses are tied with it
    repeat_count: int = 1  # of the folds


@dataclass(frozen=True)
class Choice:
    """The outcome of `select_candidate`."""

    index: int
    lowest_index: int  # of the candidate with the lowest loss
    lowest_beats_last: bool  # by the rule's margin


def select_candidate(losses: Floats, samples: Floats, rule: SelectionRule) -> Choice:
    """Choose by the mean `losses` (candidates,), of which lower is better.

    `samples` (folds, candidates) are the losses whose scatter gives the standard errors.
    """

    def compute_error(values: Floats) -> float:
        return float(np.nan_to_num(compute_mean_and_error(values, rule.repeat_count)[1]))

    index = lowest = int(np.maximum(losses, rule.loss_floor).argmin())
    with np.errstate(invalid="ignore"):
        margin = rule.margin * compute_error(samples[:, -1] - samples[:, lowest])
        gain = losses[-1] - losses[lowest]
        required = margin + rule.min_gain * abs(losses[lowest])
        beats_last = bool(gain > np.fmin(required, rule.decisive_gain * abs(losses[lowest])))
    if rule.margin and not beats_last:
        index = len(losses) - 1
    elif rule.one_standard_error:
        index = int((losses <= losses[lowest] + compute_error(samples[:, lowest])).argmax())
    return Choice(index, lowest, beats_last)
