"""The curve of a descent whose end, the exact optimum, is already known.

Where validation chose lam, stopping early very rarely beats the optimum, yet for a smooth loss each
step of each fold reads every row. On a large table one fold descends to check that.
"""

from dataclasses import replace

import numpy as np

from fitpath.inference.arrays import Floats
from fitpath.selection.curve import Curve
from fitpath.selection.path_search import SearchSchedule, advance_solver
from fitpath.selection.scoring import EvaluationSet
from fitpath.settings.validation import get_loss_sign
from fitpath.solvers.path import IterativeSolver, ModelPath, Status
from fitpath.trainers.linear.gradient_descent import create_step_spec
from fitpath.trainers.linear.problem import LambdaChoice, LinearProblem

MIN_TRACED_CELLS = 200_000  # rows * terms * outputs; below this, every fold descends
STEP_RATIO = 1.1  # between scored steps
SETTLED_POINT_COUNT = 5


def trace_descent(problem: LinearProblem, choice: LambdaChoice) -> Curve | None:
    """Return one fold's curve, if it settles at the optimum and no earlier step is clearly better.

    None means that every fold and the kept model must descend.
    """
    settings, validator, design = problem.settings, problem.validator, choice.design
    training, index = settings.training, len(validator.folds) - 1  # the latest fold in time
    is_default = training.name == "gd" and training.early_stopping
    is_default &= not settings.validation.show_test  # which scores the kept model's steps
    is_default &= settings.model.lam == "auto" and settings.validation.rule != "1se"
    cell_count = len(design.rows) * design.feature_count * max(1, problem.loss.class_count - 1)
    if problem.is_quadratic or not is_default or index < 1 or cell_count < MIN_TRACED_CELLS:
        return None
    design, fold = choice.designs[index], validator.folds[index]
    score = EvaluationSet(design, fold.val, validator.metric).score(choice.fold_optima[index])[0]
    if not np.isfinite(optimal_loss := get_loss_sign(validator.metric.name) * float(score)):
        return None
    exponents = np.arange(np.log(training.max_steps) / np.log(STEP_RATIO))
    steps = np.union1d(np.floor(STEP_RATIO**exponents), [training.max_steps])
    dense = create_step_spec(problem, design, choice.lam, optimal_loss)
    spec = replace(
        dense,
        start_solver=lambda design: _ThinnedSolver(dense.start_solver(design), steps),
        schedule=SearchSchedule(len(steps), 1, 1, None, optimal_loss, SETTLED_POINT_COUNT),
        positions=steps,
    )
    validator = replace(validator, folds=[fold], fold_weights=None, repeat_count=1)
    search = validator.search(spec, [design])
    if (search.is_settled or search.has_ended) and not search.choose().lowest_beats_last:
        return validator.build_curve(spec, search, len(search) - 1)
    return None


class _ThinnedSolver:
    """Yields the model of `solver` at each of the increasing `steps`, one for each call."""

    def __init__(self, solver: IterativeSolver, steps: Floats) -> None:
        self._solver, self._strides = solver, iter(np.diff(steps, prepend=0).astype(int).tolist())

    @property
    def ended(self) -> Status | None:
        return self._solver.ended

    def advance(self, steps: int) -> ModelPath:
        return advance_solver(self._solver, next(self._strides))[0]
