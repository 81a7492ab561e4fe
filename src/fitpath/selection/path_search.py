"""Folds advance along their paths in lockstep, are scored at every point, and stop together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitpath.inference.arrays import Floats
from fitpath.selection.choice import Choice, SelectionRule, select_candidate, weight_fold_scores
from fitpath.solvers.path import IterativeSolver, ModelPath

TRAIN, VAL = 0, 1  # the sets of rows that are scored; any further ones are slices of VAL
SETTLED_TOLERANCE = 1e-3  # relative to the optimal loss
BUFFER_GROWTH = 8  # unused pages of the scores' buffer take no memory

type TaskRunner = Callable[[Callable[[int], object], int], None]


@dataclass(frozen=True)
class FoldEvaluator:
    """How to start one fold's solver, and how to score a segment of its path as (sets, points)."""

    start_solver: Callable[[], IterativeSolver]
    score: Callable[[ModelPath], Floats]


@dataclass(frozen=True)
class SearchSchedule:
    """How far a search goes, and in which strides."""

    max_points: int
    first_stride: int  # the points that are computed at once; it doubles up to `max_stride`
    max_stride: int
    # Given the number of points up to the best so far, how many more to try. None never stops.
    count_stalled_points: Callable[[int], int] | None = None
    optimal_loss: float | None = None  # at the path's end; the search stops once it settles there
    settled_count: int = 0  # the last points that must be there; by default, half of the points


class _Segment(NamedTuple):
    start: int
    models: ModelPath


class PathSearch:
    """The scores of every fold along its path. `sign` is -1 if a higher score is better."""

    def __init__(
        self,
        evaluators: Sequence[FoldEvaluator],
        rule: SelectionRule,
        sign: int,
        run_tasks: TaskRunner,
        fold_weights: Floats | None = None,
    ) -> None:
        self._evaluators, self._rule = evaluators, rule
        self._sign, self._run_tasks = sign, run_tasks
        self._fold_weights = np.ones(len(evaluators)) if fold_weights is None else fold_weights
        self.solvers: dict[int, IterativeSolver] = {}  # by fold
        # Only two segments of each fold are kept: the latest, and the one with the best point.
        self._latest: dict[int, _Segment] = {}
        self._best: dict[int, _Segment] = {}
        self._best_index = 0
        self.scores = np.empty((len(evaluators), 0, 0))  # (folds, sets, points)
        self._buffer = self._last_scores = self.scores
        self.losses = np.empty(0)  # (points,): the signed mean over the folds
        self.is_settled = False

    def __len__(self) -> int:
        return len(self.losses)

    @property
    def has_ended(self) -> bool:
        """Whether every fold's solver has ended by itself."""
        return bool(self.solvers) and all(solver.ended for solver in self.solvers.values())

    def run(self, schedule: SearchSchedule, report: Callable[[PathSearch], None]) -> None:
        """Advance until `schedule` says to stop, calling `report` after each stride."""
        stride = schedule.first_stride
        while len(self) < schedule.max_points and not (self.has_ended or self.is_settled):
            point_count = min(stride, schedule.max_points - len(self))
            if schedule.count_stalled_points:
                # No stride passes the deadline, so strides do not change where the search stops.
                best_count = max(self._best_index + 1, self._count_flat_points())
                remaining = best_count + schedule.count_stalled_points(best_count) - len(self)
                if remaining > 0:
                    point_count = min(point_count, remaining)
                elif not self._rule.margin or self.choose().lowest_beats_last:
                    return
            self._advance(point_count)
            report(self)
            if (optimum := schedule.optimal_loss) is not None:
                count = schedule.settled_count or (len(self) + 1) // 2
                is_near = np.abs(self.losses[-count:] - optimum) <= SETTLED_TOLERANCE * abs(optimum)
                self.is_settled = bool(is_near.sum() == count)
            stride = min(2 * stride, schedule.max_stride)

    @property
    def samples(self) -> Floats:
        """(folds, points) losses. A lone fold's are those of the slices of its rows, if scored."""
        is_sliced = self.scores.shape[1] > VAL + 1
        return self._sign * (self.scores[0, VAL + 1 :] if is_sliced else self.scores[:, VAL])

    def choose(self) -> Choice:
        """Apply the rule to the points so far."""
        return select_candidate(self.losses, self.samples, self._rule)

    def get_model(self, fold: int, index: int) -> ModelPath:
        """Return that fold's one model at a point, or its last if its path ended sooner."""
        for start, models in (self._latest[fold], self._best[fold]):
            if start <= index < start + len(models):
                return models[index - start : index - start + 1]
        start, models = self._latest[fold]
        if index >= start:
            return models[len(models) - 1 :]
        return advance_solver(self._evaluators[fold].start_solver(), index + 1)[0]

    def _count_flat_points(self) -> int:
        """Accuracy is constant until the model is strong enough to change a row's class."""
        return int(np.append(self.losses != self.losses[:1], True).argmax())

    def _advance(self, point_count: int) -> None:
        start, fold_scores = len(self), {}

        def advance_fold(fold: int) -> None:
            if fold not in self.solvers:
                self.solvers[fold] = self._evaluators[fold].start_solver()
            if len(models := self.solvers[fold].advance(point_count)):
                self._latest[fold] = _Segment(start, models)
                fold_scores[fold] = self._evaluators[fold].score(models)

        self._run_tasks(advance_fold, len(self._evaluators))
        if not fold_scores:
            return
        set_count, new_count = max(scores.shape for scores in fold_scores.values())
        new = np.empty((len(self._evaluators), set_count, new_count))
        for fold in range(len(new)):  # a fold that has ended keeps its last score
            scores = fold_scores[fold] if fold in fold_scores else self._last_scores[fold]
            new[fold] = scores[:, -1:]
            new[fold, :, : scores.shape[1]] = scores
        self._last_scores = new[:, :, -1:].copy()
        new[:, VAL] = weight_fold_scores(new[:, VAL], self._fold_weights)
        defined = new[~np.isnan(new[:, VAL, 0]), VAL]
        losses = self._sign * defined.mean(axis=0) if len(defined) else np.full(new_count, np.inf)
        floored = np.maximum(losses, self._rule.loss_floor)
        if not start or floored.min() < self.losses[self._best_index]:
            self._best_index, self._best = start + int(floored.argmin()), dict(self._latest)
        self._append_scores(new)
        self.losses = np.concatenate([self.losses, losses])

    def _append_scores(self, new: Floats) -> None:
        start, stop = len(self), len(self) + new.shape[2]
        if stop > self._buffer.shape[2]:  # copying at every stride would take quadratic time
            self._buffer = np.empty((*new.shape[:2], BUFFER_GROWTH * stop))
            self._buffer[:, :, :start] = self.scores if start else 0
        self._buffer[:, :, start:stop] = new
        self.scores = self._buffer[:, :, :stop]


def advance_solver(
    solver: IterativeSolver,
    step_count: int,
    stride: int = 256,
    report: Callable[[int], None] | None = None,
) -> tuple[ModelPath, int]:
    """Return the one model after `step_count` steps or at the path's end, and the steps taken."""
    latest = solver.advance(min(stride, step_count))
    taken = len(latest)
    while taken < step_count and not solver.ended:
        if len(models := solver.advance(min(stride, step_count - taken))):
            latest, taken = models, taken + len(models)
        if report:
            report(taken)
    return latest[len(latest) - 1 :], taken
