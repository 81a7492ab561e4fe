"""The exact path of a smooth loss: logistic (binary or multinomial), Tweedie or Huber.

minimise  sum_i weight_i * loss(intercept + x_i'w + offset_i, y_i) + lam * penalty(w)
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, repeat

import numpy as np

from fitpath.inference.arrays import Floats, Mask
from fitpath.inference.elastic_net import ElasticNetKernel
from fitpath.inference.penalties import ElasticNetPenalty, Penalty
from fitpath.solvers.active_set import EPSILON, select_working_set
from fitpath.solvers.duality import TOLERANCE
from fitpath.solvers.losses import Loss
from fitpath.solvers.path import ExactPath, LinearPath, Status
from fitpath.solvers.smooth.newton import MIN_GAP, NewtonSolver
from fitpath.solvers.smooth.objective import SmoothObjective
from fitpath.solvers.smooth.targets import Targets, create_targets
from fitpath.solvers.sparse import Features

MAX_UNSCREENED_TERMS = 500  # with more, L1 steps read only a working set of columns

type _Solutions = Iterator[tuple[Floats, float]]  # each lam's model and relative gap


def solve_smooth_path(
    x: Features,
    y: Floats,
    weight: Floats,
    loss: Loss,
    penalty: Penalty,
    lams: Floats,
    start: LinearPath | None = None,
    tolerance: float = TOLERANCE,
    offset: Floats | None = None,
) -> ExactPath:
    """Return the optima for decreasing `lams`, warm-started from the last model of `start`.

    `x` is (rows, terms); `y`, `weight` and `offset` are (rows,). The models exclude the offset.
    Gaps are relative to the objective, and weights are accurate to about their square root. They
    are duality gaps for the log loss with every term penalised, and otherwise, or at a loose
    `tolerance` on many rows, Newton's estimates.
    At lam = 0 the gap is 1 where classes are separable, as no optimum exists.
    """
    solver = SmoothPathSolver(x, y, weight, loss, penalty, lams, start, tolerance, offset)
    models = solver.advance(len(lams))
    gaps = np.array(solver.gaps)
    return ExactPath(lams, models, gaps, bool((gaps <= max(tolerance, MIN_GAP)).all()))


class SmoothPathSolver:
    """`solve_smooth_path` as an `IterativeSolver`, which keeps its Hessian between the calls."""

    ended: Status | None = None

    def __init__(
        self,
        x: Features,
        y: Floats,
        weight: Floats,
        loss: Loss,
        penalty: Penalty,
        lams: Floats,
        start: LinearPath | None = None,
        tolerance: float = TOLERANCE,
        offset: Floats | None = None,
    ) -> None:
        if not weight.all():
            kept = weight > 0
            x, y, weight = x[kept], y[kept], weight[kept]
            offset = None if offset is None else offset[kept]
        self._fitted = fitted = loss.find_identifiable_outputs(y)
        targets = create_targets(y, weight, loss, offset, fitted if loss.class_count > 2 else None)
        zeros = np.zeros((len(fitted), x.shape[1]))
        self._null_model = initial = np.column_stack([targets.null_intercepts, zeros])
        if start is not None:
            weights = penalty.kernel.project(start.weights[-1])
            initial = np.column_stack([start.intercepts[-1], weights])
        self._solutions: _Solutions = repeat((initial[fitted], 0.0), len(lams))
        if fitted.any():
            problem = _Problem(x, targets, penalty.kernel, tolerance)
            self._solutions = _solve_path(problem, initial[fitted], lams)
        self._is_logistic = loss.class_count > 0
        self.gaps: list[float] = []  # of each lam so far

    def advance(self, steps: int) -> LinearPath:
        """Return the optima at the next `steps` values of lam."""
        models, count = np.tile(self._null_model, (steps, 1, 1)), 0
        for model, gap in islice(self._solutions, steps):
            models[count, self._fitted], count = model, count + 1
            self.gaps.append(gap)
        weights, intercepts = models[:count, :, 1:].copy(), models[:count, :, 0].copy()
        return LinearPath(weights, intercepts, self._is_logistic)


def compute_null_correlations(
    x: Features,
    y: Floats,
    weight: Floats,
    loss: Loss,
    penalty: Penalty,
    offset: Floats | None = None,
) -> Floats:
    """Return minus the summed loss's gradient in the weights, as (outputs, terms).

    It is taken at the model in which only the intercepts and the unpenalised terms are fitted.
    """
    unpenalized = penalty.kernel.find_unpenalized(x.shape[1])
    targets = create_targets(y, weight, loss, offset)
    outputs = np.repeat(targets.null_intercepts[:, None], len(y), axis=1)
    if unpenalized.any():
        columns = x.compress(unpenalized, axis=1)
        constraints = ElasticNetPenalty(0, signs=penalty.kernel.select_terms(unpenalized).signs)
        null = solve_smooth_path(
            columns, y, weight, loss, constraints, np.zeros(1), tolerance=1e-15, offset=offset
        ).models
        outputs = null.weights[0] @ columns.T + null.intercepts.T
    return np.asarray(-targets.evaluate(outputs)[1] @ x)


@dataclass(frozen=True)
class _Problem:
    x: Features
    targets: Targets
    kernel: ElasticNetKernel
    tolerance: float


def _solve_path(problem: _Problem, model: Floats, lams: Floats) -> _Solutions:
    """Solve from the initial `model`, by the method that suits the shape of X."""
    row_count, term_count = problem.x.shape
    l1_lams, ridge_lams = np.split(lams, [np.count_nonzero(lams * problem.kernel.l1_ratio)])
    if len(l1_lams):
        solve = _solve_screened if term_count > MAX_UNSCREENED_TERMS else _solve_directly
        yield from solve(problem, model, l1_lams)
    if len(ridge_lams):
        solve = _solve_in_row_space if term_count > row_count else _solve_directly
        ridge = replace(problem, kernel=replace(problem.kernel, l1_ratio=0.0))
        yield from solve(ridge, model, ridge_lams)


def _solve_directly(problem: _Problem, model: Floats, lams: Floats) -> _Solutions:
    solver = NewtonSolver(
        SmoothObjective(problem.x, problem.targets), model, problem.kernel, problem.tolerance
    )
    for lam in lams:
        yield solver.solve(float(lam))


def _solve_in_row_space(problem: _Problem, model: Floats, lams: Floats) -> _Solutions:
    """Under ridge the weights lie in the span of the rows: with X = USV', fit on US and map by V.

    Unpenalised and constrained terms are not rotated, and stay as the first columns.
    """
    kernel, columns = problem.kernel, np.asarray(problem.x)
    fixed = kernel.find_unpenalized(columns.shape[1]) | (kernel.signs != 0)
    scales = np.full(len(fixed), kernel.factors)[~fixed] ** -0.5
    x = columns.compress(~fixed, axis=1) * scales
    eigenvalues, u = np.linalg.eigh(x @ x.T)
    significant = eigenvalues > len(x) * EPSILON * eigenvalues[-1]
    u, s = u[:, significant], np.sqrt(eigenvalues[significant])
    rotated_kernel = ElasticNetKernel.create(
        0.0,
        np.append(np.full(len(fixed), kernel.factors)[fixed], np.ones(len(s))),
        np.append(np.full(len(fixed), kernel.signs)[fixed], np.zeros(len(s))),
    )
    rotated = replace(problem, x=np.hstack([columns[:, fixed], u * s]), kernel=rotated_kernel)
    copied = np.append(True, fixed)
    initial = np.hstack([model[:, copied], model[:, ~copied] / scales @ x.T @ u / s])
    for solution, gap in _solve_directly(rotated, initial, lams):
        model = np.empty_like(model)
        model[:, copied], coordinates = np.hsplit(solution, [np.count_nonzero(copied)])
        model[:, ~copied] = coordinates / s @ u.T @ x * scales
        yield model, gap


def _solve_screened(problem: _Problem, model: Floats, lams: Floats) -> _Solutions:
    """Under L1 few weights are nonzero: fit on a working set until no other term would enter."""
    x, kernel, model = problem.x, problem.kernel, model.copy()

    def find_required_terms() -> Mask:
        return np.asarray(model[:, 1:].any(axis=0) | (kernel.factors == 0))

    def compute_entry_lams(terms: Mask) -> Floats:
        outputs = model[:, 1:][:, terms] @ x.compress(terms, axis=1).T + model[:, :1]
        correlations = -problem.targets.evaluate(outputs)[1] @ x
        return np.asarray(kernel.compute_entry_lams(correlations).max(axis=0))

    entry_lams = compute_entry_lams(find_required_terms())
    for lam in lams:
        terms = find_required_terms()
        while True:
            terms = select_working_set(terms, entry_lams, MAX_UNSCREENED_TERMS // 4)
            entries = np.append(True, terms)
            objective = SmoothObjective(x.compress(terms, axis=1), problem.targets)
            solver = NewtonSolver(
                objective, model[:, entries], kernel.select_terms(terms), problem.tolerance
            )
            model[:, entries], gap = solver.solve(float(lam))
            entry_lams = compute_entry_lams(terms)
            if entry_lams.max(where=~terms, initial=0.0) <= lam * kernel.l1_ratio:
                break
        yield model, gap
