"""The exact path of a linear model along descending values of lam."""

from dataclasses import replace
from functools import partial

import numpy as np

from fitpath.features.linear_design import LinearDesign
from fitpath.inference.arrays import Floats
from fitpath.inference.penalties import Penalty
from fitpath.selection.choice import SelectionRule
from fitpath.selection.cross_validation import PathSpec
from fitpath.selection.path_search import SearchSchedule
from fitpath.solvers.duality import TOLERANCE
from fitpath.solvers.path import ExactPath, IterativeSolver, LinearPath, Status
from fitpath.solvers.squared import exact as squared
from fitpath.trainers.linear.problem import LinearProblem

# Duality gaps of Newton's method. The weights are only as accurate as a gap's square root.
FOLD_TOLERANCE = 1e-5
KEPT_TOLERANCE = 1e-15
MAX_FULL_PATH_TERMS = 500  # above this, an L1 path stops once validation has turned


def build_lambda_grid(problem: LinearProblem, design: LinearDesign) -> Floats:
    """Return the descending values from which `lam=auto` chooses."""
    n, penalty = design.statistics.total_weight, problem.create_penalty(design)
    # Ridge shrinks a direction by s^2 / (s^2 + lam), and standardized terms have s^2 near n.
    highest, lowest, count = (1e3 * n, 1e-9 * n, 100)
    if not problem.is_quadratic:
        n *= 1.0 if design.table.classes else problem.compute_null_curvature(design)
        highest, lowest, count = (1e2 * n, 1e-8 * n, 50)
    ratio = penalty.l1_ratio
    max_lam = ratio and penalty.compute_max_lam(
        _compute_null_correlations(problem, design, penalty)
    )
    if max_lam:
        is_wide = design.feature_count > design.table.count_observations(design.rows).sum()
        highest = max_lam / max(ratio, 1e-3)
        lowest = max_lam * (1e-3 if is_wide else 1e-5)
        if ratio < 1:  # in a target's large units, the L2 part would still dominate there
            lowest = min(lowest, 1e-5 * n / (1 - ratio))
    return np.geomspace(highest, lowest, count)


def _compute_null_correlations(
    problem: LinearProblem, design: LinearDesign, penalty: Penalty
) -> Floats:
    if problem.is_quadratic:
        return squared.compute_null_correlations(design.statistics, penalty)
    from fitpath.solvers.smooth.exact import compute_null_correlations

    offsets = design.training_offsets
    return compute_null_correlations(*design.training_set, problem.loss, penalty, offsets)


def solve_path(
    problem: LinearProblem,
    design: LinearDesign,
    lams: Floats,
    start: LinearPath | None = None,
    is_kept: bool = False,
) -> ExactPath:
    """Return the optimum at each of `lams`, starting from the last model of `start`.

    A model that `is_kept` is solved to full precision.
    """
    penalty = problem.create_penalty(design)
    if problem.is_quadratic:
        if not lams[-1] * penalty.l1_ratio and (is_kept or not lams[-1]):
            design.ensure_qr_precision(lams[-1])
        return squared.solve_squared_path(design.statistics, penalty, lams)
    from fitpath.solvers.smooth.exact import solve_smooth_path

    tolerance = KEPT_TOLERANCE if is_kept else FOLD_TOLERANCE
    path = solve_smooth_path(
        *design.training_set, problem.loss, penalty, lams, start, tolerance, design.training_offsets
    )
    return replace(path, converged=bool((path.gaps <= TOLERANCE).all()))


class LambdaPathSolver:
    """For squared loss, an iterative solver whose steps are the next values of `lams`."""

    def __init__(self, problem: LinearProblem, lams: Floats, design: LinearDesign) -> None:
        self._solve, self._remaining = partial(solve_path, problem, design), lams
        self.ended: Status | None = None

    def advance(self, steps: int) -> LinearPath:
        """Return the optima at the next `steps` values."""
        lams, self._remaining = self._remaining[:steps], self._remaining[steps:]
        return self._solve(lams).models


def _start_path(problem: LinearProblem, lams: Floats, design: LinearDesign) -> IterativeSolver:
    if problem.is_quadratic:
        return LambdaPathSolver(problem, lams, design)
    from fitpath.solvers.smooth.exact import SmoothPathSolver

    penalty, offsets = problem.create_penalty(design), design.training_offsets
    return SmoothPathSolver(
        *design.training_set, problem.loss, penalty, lams, None, FOLD_TOLERANCE, offsets
    )


def create_lambda_spec(
    problem: LinearProblem, design: LinearDesign, lams: Floats
) -> PathSpec[LinearDesign]:
    """Return the path along `lams`, for folds whose designs are like `design`."""
    count = len(lams)
    schedule = SearchSchedule(count, count, count)
    is_wide_l1 = (
        problem.create_penalty(design).l1_ratio and design.feature_count > MAX_FULL_PATH_TERMS
    )
    if problem.settings.model.lam == "auto" and (is_wide_l1 or not problem.is_quadratic):
        # Small values are by far the slowest to solve.
        stride, stalled = (12, 12) if problem.is_quadratic else (4, 8)
        schedule = SearchSchedule(count, stride, stride, lambda best: stalled + 12 * (best == 1))
    return PathSpec(
        axis="lam",
        start_solver=partial(_start_path, problem, lams),
        schedule=schedule,
        rule=SelectionRule(
            one_standard_error=problem.settings.validation.rule == "1se",
            loss_floor=_compute_loss_floor(problem),
        ),
        create_scorer=problem.create_scorer,
        positions=lams,
    )


def _compute_loss_floor(problem: LinearProblem) -> float:
    """The lowest log loss that n validation rows can show: half an error, of probability 1 / n.

    Without any error, the loss falls with lam all the way, and the model becomes certain. Half an
    error is what Jeffreys' prior still expects of n new rows.
    """
    validator = problem.validator
    if problem.settings.model.lam != "auto" or validator.metric.name != "log_loss":
        return -np.inf
    counts = [problem.table.count_observations(fold.val).sum() for fold in validator.folds]
    row_count = max(1, sum(counts) / validator.repeat_count)
    return float(np.log(row_count) / (2 * row_count))
