"""Choosing the number of steps or rounds on the folds, then refitting that many."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fitpath.features.design import Design
from fitpath.selection.cross_validation import CrossValidator, PathSpec
from fitpath.selection.curve import Curve
from fitpath.selection.path_search import PathSearch, advance_solver
from fitpath.settings import TrainingSettings
from fitpath.solvers.path import IterativeSolver, ModelPath, Status


@dataclass(frozen=True)
class IterativeFit:
    """The outcome of `fit_iterations`. Each ModelPath here holds one model."""

    model: ModelPath
    solver: IterativeSolver  # that made `model`
    step_count: int
    step_limit: int  # that the folds chose; the solver may have ended sooner
    status: Status
    curve: Curve | None
    # None where the folds stopped once they had settled at their optima.
    fold_models: list[ModelPath] | None


def count_stalled_steps(training: TrainingSettings, max_steps: int, best_step: int) -> int:
    """Return how many steps to try past `best_step`, by training.patience.

    Descent works through one scale of curvature after another, so the length of a false minimum
    is proportional to the step at which it occurs.
    """
    if training.patience != "auto":
        return int(training.patience)
    return 9 * best_step + max(50, min(max_steps // 50, 2000))


def fit_iterations[D: Design](
    validator: CrossValidator,
    spec: PathSpec[D],
    designs: Sequence[D],
    early_stopping: bool,
    converges: bool,
    search: PathSearch | None = None,
) -> IterativeFit:
    """Fit the last of `designs`, which correspond to `validator.list_training_rows`.

    `converges` says that the path leads to an optimum, as descent does and boosting does not.
    `search` is that of `spec` on the folds, if the caller has already run it.
    """
    fold_count, max_steps = len(validator.folds), spec.schedule.max_points
    early_stopping = early_stopping and fold_count > 0
    if not early_stopping:
        schedule = replace(spec.schedule, count_stalled_points=None, optimal_loss=None)
        spec = replace(spec, schedule=schedule)
    step_limit, curve, fold_models, kept = max_steps, None, None, None
    if fold_count or validator.watch:
        if search is None:
            search = validator.search(spec, designs[: max(1, fold_count)])
        index = last = len(search) - 1
        if early_stopping:
            choice = search.choose()
            has_converged = converges and (search.has_ended or search.is_settled)
            is_tied = choice.index == choice.lowest_index and not choice.lowest_beats_last
            index = last if has_converged and is_tied else choice.index
            if not (has_converged and index == last):  # otherwise the refit converges too
                step_limit = index + 1
        curve = validator.build_curve(spec, search, index)
        if not (search.is_settled and index == last):
            fold_models = [search.get_model(fold, index) for fold in range(fold_count)]
        # A booster describes its latest round, so one that has gone further is started again.
        if fold_count <= 1 and (converges or index == last):
            solver, step_count = search.solvers[0], index + 1
            kept, ended = search.get_model(0, index), solver.ended if index == last else None

    if kept is None:
        solver = spec.start_solver(designs[-1])
        kept, step_count = advance_solver(
            solver,
            step_limit,
            spec.schedule.max_stride,
            lambda done: validator.progress("refitting", done, step_limit),
        )
        ended = solver.ended
    at_limit = Status.NOT_CONVERGED if converges else Status.ALL_ROUNDS
    status = ended or (at_limit if step_count == max_steps else Status.STOPPED_EARLY)
    return IterativeFit(kept, solver, step_count, step_limit, status, curve, fold_models)
