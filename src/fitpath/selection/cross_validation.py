"""Scoring any path on the validation folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from fitpath.features.design import Design
from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.errors import InputError
from fitpath.inference.threads import run_sequential
from fitpath.progress import Progress
from fitpath.selection.choice import SelectionRule
from fitpath.selection.curve import Curve
from fitpath.selection.folds import Fold
from fitpath.selection.metrics import Metric
from fitpath.selection.parallel import run_folds_parallel
from fitpath.selection.path_search import TRAIN, VAL, FoldEvaluator, PathSearch, SearchSchedule
from fitpath.selection.scoring import Scorer, create_row_scorer
from fitpath.settings.validation import get_loss_sign
from fitpath.solvers.path import IterativeSolver

SLICE_COUNT = 5  # of a lone validation set, to estimate its noise


@dataclass(frozen=True, kw_only=True)
class PathSpec[D: Design]:
    """One kind of path: how a fold's design yields it, and how a point on it is chosen."""

    axis: Literal["lam", "step", "round"]
    start_solver: Callable[[D], IterativeSolver]
    schedule: SearchSchedule
    rule: SelectionRule
    create_scorer: Callable[[D, Sequence[Ints], Metric], Scorer] = create_row_scorer
    positions: Floats | None = None  # on the axis; by default 1, 2, 3, ...
    is_thread_safe: bool = True  # autograd and wrapped learners share random state


@dataclass(frozen=True, kw_only=True)
class CrossValidator:
    """The folds, and the metric by which they choose."""

    folds: Sequence[Fold]
    fold_weights: Floats | None = None  # how much each fold's score counts; by default, equally
    metric: Metric
    repeat_count: int
    is_parallel: bool  # whether the work is large enough for threads
    progress: Progress
    watch: Callable[[Curve], None] | None  # sees each curve as it grows

    def map[T, R](self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Apply `function` to each item, on several threads if `is_parallel`."""
        results: dict[int, R] = {}
        run = run_folds_parallel if self.is_parallel else run_sequential
        run(lambda index: results.update({index: function(items[index])}), len(items))
        return [results[index] for index in range(len(items))]

    def list_training_rows(self, rows: Ints) -> list[Ints]:
        """Return each fold's training rows; the last entry is that of the kept model.

        It is refitted to all `rows`, except that a lone holdout keeps the validated model.
        """
        return [fold.train for fold in self.folds] + ([] if len(self.folds) == 1 else [rows])

    def search[D: Design](self, spec: PathSpec[D], designs: Sequence[D]) -> PathSearch:
        """Score the path of each fold's design. Without folds, only training rows are scored."""
        rule = replace(spec.rule, repeat_count=self.repeat_count)
        is_sliced = len(self.folds) == 1 and (rule.one_standard_error or rule.margin)

        def create_evaluator(fold: int) -> FoldEvaluator:
            design = designs[fold]
            val = self.folds[fold].val if self.folds else design.rows[:0]
            row_sets = [design.rows if self.watch else val[:0], val]
            if is_sliced:
                row_sets += [val[start::SLICE_COUNT] for start in range(SLICE_COUNT)]
            scorer = spec.create_scorer(design, row_sets, self.metric)
            return FoldEvaluator(partial(spec.start_solver, design), scorer)

        def report(search: PathSearch) -> None:
            if self.folds and np.isnan(search.scores[:, VAL, 0]).all():
                raise InputError(
                    f"{self.metric.name} is undefined in every fold, as their targets do not vary: "
                    "lower validation.folds, or choose another validation.metric."
                )
            stage = "choosing lam" if spec.axis == "lam" else f"{spec.axis}s"
            self.progress(stage, len(search), spec.schedule.max_points)
            if self.watch:
                self.watch(self.build_curve(spec, search))

        evaluators = self.map(create_evaluator, range(len(designs)))
        run = run_folds_parallel if self.is_parallel and spec.is_thread_safe else run_sequential
        search = PathSearch(
            evaluators, rule, get_loss_sign(self.metric.name), run, self.fold_weights
        )
        search.run(spec.schedule, report)
        return search

    def build_curve[D: Design](
        self, spec: PathSpec[D], search: PathSearch, chosen: int = -1
    ) -> Curve:
        """Return the scores of `search` so far; `chosen` is the index of the kept point."""
        count = len(search)
        return Curve(
            axis=spec.axis,
            positions=np.arange(1.0, count + 1)
            if spec.positions is None
            else spec.positions[:count],
            metric=self.metric.name,
            train=search.scores[:, TRAIN],
            val=search.scores[: len(self.folds), VAL],
            chosen=chosen,
            repeats=self.repeat_count,
        )

    def add_test_scores[D: Design](
        self, spec: PathSpec[D], design: D, curve: Curve, rows: Ints
    ) -> Curve:
        """Score the kept model's path on test `rows`, for teaching: every choice has been made."""
        count = len(curve.positions)
        scorer = spec.create_scorer(design, [rows[:0], rows], self.metric)
        evaluator = FoldEvaluator(partial(spec.start_solver, design), scorer)
        search = PathSearch([evaluator], SelectionRule(), 1, run_sequential)
        schedule = SearchSchedule(count, spec.schedule.first_stride, spec.schedule.max_stride)
        search.run(schedule, lambda search: None)
        return replace(curve, test=np.pad(search.scores[0, VAL], (0, count - len(search)), "edge"))
