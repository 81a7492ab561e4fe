"""The path of gradient steps at one lam: proximal descent, or autograd with any optimizer."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from fitpath.features.linear_design import LinearDesign
from fitpath.inference.errors import InputError
from fitpath.selection.choice import SelectionRule
from fitpath.selection.cross_validation import PathSpec
from fitpath.selection.early_stopping import count_stalled_steps
from fitpath.selection.path_search import SearchSchedule
from fitpath.selection.scoring import create_row_scorer
from fitpath.solvers.path import IterativeSolver
from fitpath.solvers.proximal import ProximalStepConfig, compute_max_stable_rate
from fitpath.solvers.sparse import add_intercept, compute_gram
from fitpath.solvers.squared.statistics import compute_largest_eigenvalue
from fitpath.trainers.linear.problem import LinearProblem

ADAM_RATE = 0.01
FULL_BATCH_ADAM_RATE = 0.1  # for a linear model, whose gradient then has no noise
STABLE_FRACTION = 0.995  # of the rate at which descent diverges


def create_step_spec(
    problem: LinearProblem, design: LinearDesign, lam: float, optimal_loss: float | None
) -> PathSpec[LinearDesign]:
    """Return the path of steps for folds whose designs are like `design`.

    `optimal_loss` is the folds' loss at the exact optimum for `lam`, if that is known.
    """
    training, batch_count = problem.settings.training, _count_batches(problem, design)
    is_autograd = training.name == "adam"
    if is_autograd:
        strides = 4, 16
    elif problem.is_quadratic:
        strides = 256, int(np.clip((1 << 17) // (design.feature_count + 1), 256, 8192))
    else:
        strides = 32, 128
    # A step that reads every row is slow, and most steps only refine the weights.
    can_settle = not (is_autograd or problem.is_quadratic) and len(problem.validator.folds) > 1

    def count_stalled(best_step: int) -> int:
        count = count_stalled_steps(training, training.max_steps, best_step)
        if batch_count > 1 and training.patience == "auto":
            return min(count, max(10, 1000 // batch_count))  # noise keeps giving new minima
        return count

    return PathSpec(
        axis="step",
        start_solver=partial(_start_autograd if is_autograd else _start_descent, problem, lam),
        schedule=SearchSchedule(
            training.max_steps,
            *strides,
            count_stalled,
            optimal_loss if can_settle and lam else None,
        ),
        rule=_create_rule(problem, lam, batch_count),
        create_scorer=create_row_scorer if is_autograd else problem.create_scorer,
        is_thread_safe=not is_autograd,
    )


def check_stable_rate(problem: LinearProblem, designs: Sequence[LinearDesign]) -> None:
    """Refuse a `training.lr` at which descent diverges for any of `designs`."""
    training = problem.settings.training
    if training.name != "gd" or training.lr == "auto":
        return
    curvature = max(_compute_curvature(problem, design) for design in designs)
    if training.lr >= (limit := compute_max_stable_rate(curvature, training.momentum)):
        raise InputError(
            f"Gradient descent diverges at training.lr={training.lr:g}: the largest stable rate "
            f"here is {STABLE_FRACTION * limit:.3g}. Use a lower one, or training.lr=auto."
        )


def _create_rule(problem: LinearProblem, lam: float, batch_count: int) -> SelectionRule:
    settings = problem.settings
    if settings.validation.rule == "1se":
        return SelectionRule(one_standard_error=True)
    if batch_count > 1 or problem.create_module:  # neither settles at one optimum
        return SelectionRule()
    if lam and settings.model.lam != "auto":
        return SelectionRule(margin=1)
    # The best of thousands of steps beats the optimum by one standard error in every other run,
    # and then does worse on new rows. Without a penalty, one fold's overfit can inflate that error.
    return SelectionRule(margin=4, min_gain=0.005, decisive_gain=np.inf if lam else 0.05)


def _count_batches(problem: LinearProblem, design: LinearDesign) -> int:
    training = problem.settings.training
    return -(-len(design.rows) // training.batch_size) if training.name == "adam" else 1


def _compute_curvature(problem: LinearProblem, design: LinearDesign) -> float:
    """A bound on the mean loss's second derivative with respect to the weights."""
    eigenvalue = design.statistics.curvature
    if design.table.classes and design.config.class_weight is not None:
        x, _, weight = design.training_set
        gram = compute_gram(add_intercept(x), weight / weight.sum())
        eigenvalue = compute_largest_eigenvalue(gram)
    return eigenvalue * problem.compute_null_curvature(design)


def _start_descent(problem: LinearProblem, lam: float, design: LinearDesign) -> IterativeSolver:
    training, curvature = problem.settings.training, _compute_curvature(problem, design)
    rate = 1 / curvature
    if training.lr != "auto":  # a refit to fewer rows may need a lower rate than was checked
        limit = compute_max_stable_rate(curvature, training.momentum)
        rate = float(training.lr) if training.lr < limit else STABLE_FRACTION * limit
    config = ProximalStepConfig(lam, problem.create_penalty(design), rate, training.momentum)
    if problem.is_quadratic:
        from fitpath.solvers.squared.descent import SquaredLossDescent

        return SquaredLossDescent(design.statistics, config)
    from fitpath.solvers.smooth.descent import SmoothDescent

    is_adaptive = training.lr == "auto" and training.momentum  # plain descent keeps its rate
    return SmoothDescent(
        *design.training_set, problem.loss, config, is_adaptive, design.training_offsets
    )


def _start_autograd(problem: LinearProblem, lam: float, design: LinearDesign) -> IterativeSolver:
    from fitpath.solvers.autograd import AutogradSolver, Objective

    training, training_set = problem.settings.training, design.training_set
    offsets = design.training_offsets
    linear = problem.create_head(design, lam)
    linear.bias.detach().numpy()[:] = problem.loss.fit_null_model(*training_set[1:], offsets)
    module = problem.create_module(design) if problem.create_module else linear
    x, y, weight = (torch.from_numpy(np.asarray(part)).to(training.device) for part in training_set)
    unit = design.output_scale if problem.create_module else 1.0
    offset = None if offsets is None else torch.from_numpy(offsets).to(training.device)
    objective = Objective(
        x.contiguous(), y, weight, problem.loss, lam, linear.penalty, unit, offset
    )

    factory = training.optimizer or torch.optim.Adam
    optimizer_class, advice = getattr(factory, "func", factory), "Lower training.lr."
    if optimizer_class is torch.optim.SGD and not problem.create_module:
        rate = 1 / _compute_curvature(problem, design)
        advice += f" With one batch, the largest stable rate is {2 * STABLE_FRACTION * rate:.3g}."
    elif optimizer_class is torch.optim.LBFGS:
        rate = 1.0
    else:  # Adam's steps are about as large as its rate, which must be in the weights' unit
        is_noisy = problem.create_module or _count_batches(problem, design) > 1
        rate = (ADAM_RATE if is_noisy else FULL_BATCH_ADAM_RATE) * design.output_scale / unit
    rate = (
        getattr(factory, "keywords", {}).get("lr", rate) if training.lr == "auto" else training.lr
    )
    optimizer = partial(factory, lr=rate)
    return AutogradSolver(module, objective, optimizer, training.batch_size, training.seed, advice)
