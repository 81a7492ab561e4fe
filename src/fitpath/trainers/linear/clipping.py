"""The trial of `data.clip=auto`: clipped inputs are kept only if they validate clearly better."""

from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fitpath.features.linear_design import LinearDesign
from fitpath.features.sampling import subsample_rows
from fitpath.inference.arrays import Floats
from fitpath.selection.choice import compute_mean_and_error
from fitpath.selection.cross_validation import PathSpec
from fitpath.selection.path_search import PathSearch
from fitpath.selection.scoring import EvaluationSet
from fitpath.settings.validation import LOWER_IS_BETTER, get_loss_sign
from fitpath.trainers.linear.problem import LinearProblem

MIN_GAIN = 0.02  # clipping gives up extrapolation, so it must lower the loss by this fraction
MAX_SCORED_ROWS = 20_000  # of each fold, for each column


class ClipTrial(NamedTuple):
    """The folds' designs under `quantiles`, and their search along lam."""

    quantiles: Floats
    designs: list[LinearDesign]
    search: PathSearch


def choose_clipping(
    problem: LinearProblem, spec: PathSpec[LinearDesign], unclipped: ClipTrial, quantiles: Floats
) -> ClipTrial:
    """Return the best of `unclipped`, clipping by `quantiles`, and clipping fewer columns."""
    validator = problem.validator

    def run_trial(quantiles: Floats) -> ClipTrial:
        designs = problem.build_designs([fold.train for fold in validator.folds], quantiles)
        return ClipTrial(quantiles, designs, validator.search(spec, designs))

    trial = run_trial(quantiles)
    fewer = _release_columns(problem, trial)
    if fewer.any() and (fewer != quantiles).any():
        trial = min(trial, run_trial(fewer), key=lambda trial: trial.search.losses.min())
    losses = trial.search.losses.min(), unclipped.search.losses.min()
    return trial if _is_better(*losses, validator.metric.name) else unclipped


def _is_better(loss: float, other: float, metric: str) -> bool:
    """A score that rises to 1 is measured by its distance from 1."""
    return loss < other - MIN_GAIN * (loss if metric in LOWER_IS_BETTER else 1 + loss)


def _release_columns(problem: LinearProblem, trial: ClipTrial) -> Floats:
    """The trial's quantiles, less those of any column whose tails its best models predict well.

    A typo in one column must not cause another's valid skew to be clipped.
    """
    validator, quantiles = problem.validator, trial.quantiles.copy()
    best = int(trial.search.losses.argmin())

    def compute_loss(released_column: int) -> float:
        scores = [
            EvaluationSet(
                _remove_bounds(design, released_column),
                subsample_rows(fold.val, MAX_SCORED_ROWS),
                validator.metric,
            ).score(trial.search.get_model(index, best))
            for index, (design, fold) in enumerate(zip(trial.designs, validator.folds, strict=True))
        ]
        mean = compute_mean_and_error(np.concatenate(scores))[0]
        return get_loss_sign(validator.metric.name) * float(mean)

    if len(columns := np.flatnonzero(quantiles.any(axis=0))) > 1:
        clipped_loss = compute_loss(-1)
        for column in columns.tolist():
            if _is_better(compute_loss(column), clipped_loss, validator.metric.name):
                quantiles[:, column] = 0
    return quantiles


def _remove_bounds(design: LinearDesign, column: int) -> LinearDesign:
    """A copy with the same terms and scaling, but without bounds on `column`."""
    numbers, released = design.encoding.numbers, copy(design)
    bounds = numbers.bounds.copy()
    bounds[1, numbers.columns == column] = np.inf
    bounds[0, (numbers.columns == column) & np.isnan(numbers.log_shifts)] = -np.inf
    released.scoring_bounds = None
    released.encoding = replace(design.encoding, numbers=replace(numbers, bounds=bounds))
    return released
