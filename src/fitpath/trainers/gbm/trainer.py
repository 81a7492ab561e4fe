"""Choosing the number of rounds on the folds, then averaging the folds' models or refitting."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitpath.features.clipping import get_requested_quantiles
from fitpath.features.design import Design
from fitpath.inference.arrays import Ints, Mask
from fitpath.inference.predictor import Predictor
from fitpath.reading.table import Table
from fitpath.selection.choice import SelectionRule
from fitpath.selection.cross_validation import CrossValidator, PathSpec
from fitpath.selection.curve import Curve
from fitpath.selection.folds import Fold
from fitpath.selection.parallel import limit_to_one_core
from fitpath.selection.path_search import PathSearch, advance_solver
from fitpath.solvers.losses import Loss
from fitpath.solvers.path import Status
from fitpath.solvers.trees.gradient import GradientBoostingSolver
from fitpath.trainers.base import MIN_PARALLEL_CELLS, Trainer
from fitpath.trainers.gbm.design import (
    RunningOutputs,
    TreeDesign,
    create_running_scorer,
    score_rounds,
)
from fitpath.trainers.gbm.parameters import (
    MODEL_KEYS,
    build_parameters,
    build_schedule,
    compute_learning_rate,
)
from fitpath.trainers.gbm.trend import find_time_columns, fit_trend_slopes
from fitpath.trainers.objective import get_monotone_signs
from fitpath.trainers.result import Explanation, FitResult


@dataclass(frozen=True)
class _Problem:
    """What all the boosters of one fit share."""

    table: Table
    loss: Loss
    validator: CrossValidator
    spec: PathSpec[TreeDesign]
    is_time: Mask  # by column: whether it has a linear trend


class GBMTrainer(Trainer):
    """Gradient-boosted trees, whose rounds are its path."""

    has_objective = has_monotone = True

    def list_used_keys(self) -> set[str]:
        keys = {f"model.{key}" for key in MODEL_KEYS} | {"training.seed"}
        if self.task != "regression":
            keys.add("model.class_weight")
        return keys | self.list_stopping_keys() | super().list_used_keys()

    def fit(self, table: Table, rows: Ints, folds: Sequence[Fold]) -> FitResult:
        with limit_to_one_core():
            problem, designs, search = self._search_rounds(table, rows, folds)
            is_stopping = problem.spec.schedule.count_stalled_points is not None
            index = search.choose().index if is_stopping else len(search) - 1
            predictors = [
                design.build_forest_predictor(search.get_model(fold, index))
                for fold, design in enumerate(designs)
            ]
            # The mean of the folds' models has less variance than a refit, and costs nothing. It
            # needs every row to be in most folds, which the latest rows of time folds are not.
            fold_counts = sum(np.bincount(each.rows, minlength=len(table)) for each in designs)
            is_averaged = len(folds) > 1 and np.asarray(fold_counts)[rows].min() > 0.6 * len(folds)
            refit = partial(self._refit, problem, index + 1, len(folds) if is_averaged else 1)
            if is_averaged or len(folds) <= 1:
                kept_rows = rows if is_averaged else designs[0].rows
                fit = self._combine(problem, kept_rows, designs, predictors)
            else:
                fit = refit(rows)
        is_last = index + 1 == problem.spec.schedule.max_points
        return replace(
            fit,
            fold_predictors=predictors[: len(folds)],
            status=Status.ALL_ROUNDS if is_last else Status.STOPPED_EARLY,
            hyperparameters={"best_step": index + 1},
            curve=problem.validator.build_curve(problem.spec, search, index),
            refit=refit,
        )

    def _search_rounds(
        self, table: Table, rows: Ints, folds: Sequence[Fold]
    ) -> tuple[_Problem, list[TreeDesign], PathSearch]:
        """Under validation=time, the folds also choose whether there is a trend."""
        loss = self.create_loss(table, rows)
        is_parallel = len(rows) * len(table.columns) > MIN_PARALLEL_CELLS
        validator = self.create_validator(table, folds, is_parallel, loss)
        spec = self._create_path_spec(table, len(rows), loss, bool(folds))

        def search(is_time: Mask) -> tuple[_Problem, list[TreeDesign], PathSearch]:
            problem = _Problem(table, loss, validator, spec, is_time)
            designs = self._build_designs(problem, rows, [fold.train for fold in folds] or [rows])
            return problem, designs, validator.search(spec, designs)

        trials = [search(np.zeros(len(table.columns), bool))]
        has_future = self.settings.validation.name == "time" and folds and not table.classes
        if has_future and (is_time := find_time_columns(table, rows)).any():
            trials.append(search(is_time))
        return min(trials, key=lambda trial: trial[2].losses.min())

    def _create_path_spec(
        self, table: Table, row_count: int, loss: Loss, has_folds: bool
    ) -> PathSpec[TreeDesign]:
        settings = self.settings
        parameters = build_parameters(settings, row_count)
        column_signs = get_monotone_signs(settings, table).astype(int)

        def start_solver(design: TreeDesign) -> GradientBoostingSolver:
            rows, encoding = design.rows, design.encoding
            signs = column_signs[encoding.sources].tolist()
            features, initial = design.compute_inputs(rows)
            # Each fold draws its own rows and columns, so that the mean has less variance.
            seed = np.random.default_rng([settings.training.seed, int(rows.sum())]).integers(2**31)
            return GradientBoostingSolver(
                features,
                design.transform_target(rows),
                design.get_loss_weights(rows),
                initial,
                loss,
                encoding.unordered_features,
                parameters
                | {"seed": seed}
                | ({"monotone_constraints": signs} if any(signs) else {}),
                partial(compute_learning_rate, settings, len(table.classes)),
            )

        return PathSpec(
            axis="round",
            start_solver=start_solver,
            schedule=build_schedule(settings, len(table.classes), has_folds),
            rule=SelectionRule(one_standard_error=settings.validation.rule == "1se"),
            create_scorer=create_running_scorer,
        )

    def _build_shared_design(self, problem: _Problem, rows: Ints) -> Design:
        table = problem.table
        config = self.create_design_config(
            table,
            link=problem.loss.link,
            clip_quantiles=get_requested_quantiles(table, self.settings.data.clip),
            encode_order=True,
            allow_sparse=False,
        )
        return Design(table, rows, config)

    def _build_designs(
        self, problem: _Problem, rows: Ints, subsets: Sequence[Ints]
    ) -> list[TreeDesign]:
        """The `subsets` of `rows` share a response, so that their outputs can be averaged."""
        table, shared = problem.table, self._build_shared_design(problem, rows)

        def build_design(subset: Ints) -> TreeDesign:
            slopes = fit_trend_slopes(self.settings, table, subset, problem.is_time)
            return TreeDesign(table, subset, shared.config, shared.response, problem.loss, slopes)

        return [build_design(subset) for subset in subsets]

    def _refit(
        self, problem: _Problem, round_count: int, model_count: int, rows: Ints
    ) -> FitResult:
        """As in the folds, each of several models omits a different part of `rows`."""
        subsets = [rows]
        if (count := min(model_count, len(rows))) > 1:
            parts = np.random.default_rng(self.settings.training.seed).permutation(len(rows))
            subsets = [rows[parts % count != part] for part in range(count)]

        def fit_design(design: TreeDesign) -> Predictor:
            model, _ = advance_solver(
                problem.spec.start_solver(design),
                round_count,
                problem.spec.schedule.max_stride,
                lambda done: self.progress("refitting", done, round_count) if count == 1 else None,
            )
            return design.build_forest_predictor(model)

        designs = self._build_designs(problem, rows, subsets)
        fit = self._combine(problem, rows, designs, problem.validator.map(fit_design, designs))
        return replace(fit, status=Status.ALL_ROUNDS, hyperparameters={"best_step": round_count})

    def _combine(
        self, problem: _Problem, rows: Ints, designs: list[TreeDesign], predictors: list[Predictor]
    ) -> FitResult:
        predictor = predictors[0]
        if len(predictors) > 1:
            weights = np.full(len(predictors), 1 / len(predictors))
            predictor = self._build_shared_design(problem, rows).blend_predictors(
                predictors, weights
            )
        return FitResult(
            predictor=predictor,
            rows=rows,
            fold_predictors=[],
            loss=problem.loss,
            explain=partial(_explain, problem, predictors),
            add_test_scores=partial(_add_test_scores, problem, designs),
        )


def _explain(problem: _Problem, predictors: list[Predictor]) -> Explanation:
    notes = []
    if problem.is_time.any():
        names = problem.table.format_column_names(problem.is_time)
        notes.append(f"Beyond the training rows, the model continues a linear trend in {names}.")
    return Explanation(notes=notes)


def _add_test_scores(
    problem: _Problem, designs: list[TreeDesign], curve: Curve, rows: Ints
) -> Curve:
    paths = problem.validator.map(
        lambda design: problem.spec.start_solver(design).advance(len(curve.positions)), designs
    )
    batches = [
        RunningOutputs(design, rows).iter_rounds(path)
        for design, path in zip(designs, paths, strict=True)
    ]
    means = (np.mean(outputs, axis=0) for outputs in zip(*batches, strict=True))
    return replace(curve, test=score_rounds(designs[0], rows, problem.validator.metric, means))
