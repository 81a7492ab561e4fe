"""The spline model, whose smoothing iterations are its path."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np

from fitpath.features.clipping import get_requested_quantiles
from fitpath.features.sampling import subsample_rows
from fitpath.features.spline_design import MAX_LEVELS, SplineDesign, count_curve_terms
from fitpath.inference.arrays import Ints, Mask
from fitpath.inference.errors import InputError, format_suggestion
from fitpath.inference.predictor import Predictor
from fitpath.progress import ignore_progress
from fitpath.reading.table import Table
from fitpath.selection.choice import SelectionRule
from fitpath.selection.cross_validation import PathSpec
from fitpath.selection.early_stopping import IterativeFit, count_stalled_steps, fit_iterations
from fitpath.selection.folds import Fold
from fitpath.selection.parallel import limit_to_one_core
from fitpath.selection.path_search import SearchSchedule
from fitpath.solvers.losses import Loss
from fitpath.solvers.path import ModelPath, Status
from fitpath.trainers.base import MIN_PARALLEL_CELLS, Trainer
from fitpath.trainers.objective import get_monotone_signs
from fitpath.trainers.result import Explanation, FitResult
from fitpath.trainers.spline.autograd import SplineAutogradSolver
from fitpath.trainers.spline.model import SplineModel, SplinePath, build_network
from fitpath.trainers.spline.screening import count_added_terms
from fitpath.trainers.spline.smoothing import (
    PAIR_STAGES,
    STAGE_STEPS,
    SmoothingSolver,
    remove_vanished_groups,
)

MAX_IMPORTANCE_ROWS = 5000
AUTOGRAD_KEYS = ("lr", "max_steps", "batch_size", "optimizer", "seed", "device")
# For estimate_cost. A unit is what one row adds to one cell of a Gram matrix, over a whole fit.
SECONDS_PER_UNIT, FIXED_SECONDS, MAX_COST_ROWS = 5e-11, 0.02, 2000
TERM_COST, FACTORIZATION_COST, NEWTON_COST = 700, 20, 2.5


class SplineTrainer(Trainer):
    """An additive model with pairs, in which each group of terms has its own ridge penalty."""

    has_objective = has_monotone = True

    def list_used_keys(self) -> set[str]:
        keys = {"model.interactions", "training.name"} | self.list_stopping_keys()
        if self.task != "regression":
            keys.add("model.class_weight")
        if self.settings.training.name == "adam":
            keys |= {f"training.{key}" for key in AUTOGRAD_KEYS}
        else:
            keys.discard("training.patience")
        return keys | super().list_used_keys()

    def estimate_cost(self, table: Table, rows: Ints) -> float:
        """Return roughly how many CPU seconds `fit` takes on `rows`, with the settings' folds."""
        class_count = len(table.classes)
        output_count = class_count if class_count > 2 else 1
        sample = table.take_rows(subsample_rows(rows, MAX_COST_ROWS))
        distinct_counts = np.array([len(np.unique(values)) for values in sample.T])
        is_number = np.array([column.kind != "category" for column in table.columns], bool)
        curve_size = count_curve_terms(len(rows), int(is_number.sum()), class_count)
        size = float(np.minimum(distinct_counts, np.where(is_number, curve_size, MAX_LEVELS)).sum())
        if self.settings.model.interactions:
            size += count_added_terms(len(rows), output_count)
        is_squared = not class_count and self.settings.model.objective == "squared"
        summing = (1 if is_squared else NEWTON_COST) * len(rows) * size * (size + TERM_COST)
        seconds = SECONDS_PER_UNIT * output_count * (summing + FACTORIZATION_COST * size**3)
        return (1 + self.settings.validation.fold_count) * (FIXED_SECONDS + seconds)

    def fit(self, table: Table, rows: Ints, folds: Sequence[Fold]) -> FitResult:
        step_limit = STAGE_STEPS * (1 + PAIR_STAGES * bool(self.settings.model.interactions))
        return self._fit(table, self.create_loss(table, rows), step_limit, folds, rows)

    def _fit(
        self, table: Table, loss: Loss, step_limit: int, folds: Sequence[Fold], rows: Ints
    ) -> FitResult:
        settings = self.settings
        is_parallel = len(rows) * len(table.columns) > MIN_PARALLEL_CELLS
        validator = self.create_validator(table, folds, is_parallel, loss)
        config = self.create_design_config(
            table,
            link=loss.link,
            clip_quantiles=get_requested_quantiles(table, settings.data.clip),
            encode_order=True,
            allow_sparse=False,
        )
        create_design = partial(
            SplineDesign,
            table,
            config=config,
            signs=get_monotone_signs(settings, table),
            time_columns=[settings.validation.column] if settings.validation.name == "time" else [],
        )
        spec = PathSpec[SplineDesign](
            axis="step",
            start_solver=partial(SmoothingSolver, loss=loss, allowed_pairs=self._list_pairs(table)),
            schedule=SearchSchedule(step_limit, STAGE_STEPS, STAGE_STEPS, _count_stalled_steps),
            rule=SelectionRule(one_standard_error=settings.validation.rule == "1se"),
        )
        with nullcontext() if is_parallel else limit_to_one_core():
            designs = validator.map(create_design, validator.list_training_rows(rows))
            fit = fit_iterations(validator, spec, designs, settings.training.early_stopping, False)
            step_limit, training = fit.step_limit, settings.training
            is_early = fit.curve is not None and fit.curve.chosen < len(fit.curve.positions) - 1
            status = Status.STOPPED_EARLY if is_early else Status.CONVERGED
            if training.name == "adam" and _get_model(designs[-1], fit.model).groups:
                spec = self._create_epoch_spec(loss, designs, fit, spec.rule)
                fit = fit_iterations(validator, spec, designs, training.early_stopping, True)
                status, training = fit.status, replace(training, max_steps=fit.step_limit)
        design, settings = designs[-1], replace(settings, training=training)
        fixed = replace(self, settings=settings, progress=ignore_progress, watch=None)
        return FitResult(
            predictor=_build_predictor(design, fit.model),
            rows=design.rows,
            fold_predictors=list(
                map(_build_predictor, designs, fit.fold_models or (), strict=False)
            ),
            loss=loss,
            status=status,
            hyperparameters={"best_step": fit.step_count},
            curve=fit.curve,
            explain=partial(_explain, design, _get_model(design, fit.model)),
            refit=partial(fixed._fit, table, loss, step_limit, []),
            add_test_scores=partial(validator.add_test_scores, spec, design),
        )

    def _create_epoch_spec(
        self, loss: Loss, designs: list[SplineDesign], smoothed: IterativeFit, rule: SelectionRule
    ) -> PathSpec[SplineDesign]:
        """The path of autograd's epochs, for each design's `smoothed` terms and penalties."""
        training = self.settings.training
        paths = dict(zip(designs, smoothed.fold_models or (), strict=False))
        paths[designs[-1]] = smoothed.model
        batch_count = -(-len(designs[0].rows) // training.batch_size)

        def count_stalled(best_step: int) -> int:
            count = count_stalled_steps(training, training.max_steps, best_step)
            is_noisy = batch_count > 1 and training.patience == "auto"  # new minima keep coming
            return min(count, max(10, 200 // batch_count)) if is_noisy else count

        return PathSpec(
            axis="step",
            start_solver=lambda design: SplineAutogradSolver(
                design, _get_model(design, paths[design]), loss, training
            ),
            schedule=SearchSchedule(training.max_steps, 4, 16, count_stalled),
            rule=rule,
            is_thread_safe=False,
        )

    def _list_pairs(self, table: Table) -> Mask:
        """(columns, columns): the pairs that model.interactions allows."""
        pairs, names = self.settings.model.interactions, [column.name for column in table.columns]
        is_allowed = np.full((len(names), len(names)), pairs is True)
        for pair in [] if isinstance(pairs, bool) else pairs:
            for name in map(str, pair):
                if name not in names:
                    hint = format_suggestion(name, names)
                    raise InputError(f"model.interactions names '{name}', not an input. {hint}")
            first, second = (names.index(str(name)) for name in pair)
            is_allowed[first, second] = is_allowed[second, first] = True
        return is_allowed


def _count_stalled_steps(best_step: int) -> int:
    """To the end of the stage after that of `best_step`."""
    return STAGE_STEPS + -best_step % STAGE_STEPS


def _get_model(design: SplineDesign, path: ModelPath) -> SplineModel:
    assert isinstance(path, SplinePath)
    return remove_vanished_groups(design, path.models[0])


def _build_predictor(design: SplineDesign, path: ModelPath) -> Predictor:
    return design.build_predictor(
        build_network(_get_model(design, path), len(design.table.classes))
    )


def _explain(design: SplineDesign, model: SplineModel) -> Explanation:
    """A column's importance is the standard deviation of the terms that involve it."""
    table, basis, weights = design.table, model.basis, model.linear.weights[0]
    rows = subsample_rows(design.rows, MAX_IMPORTANCE_ROWS)
    terms, sources = design.compute_terms(basis, rows), design.encoding.sources
    terms -= np.average(terms, axis=0, weights=table.weight[rows])
    term_columns = [frozenset(sources[list(term)].tolist()) for term in basis.term_features]
    importances = np.zeros(len(table.columns))
    for column in frozenset[int]().union(*term_columns):
        is_involved = np.array([column in columns for columns in term_columns])
        effects = terms[:, is_involved] @ weights[:, is_involved].T
        importances[column] = np.sqrt(
            np.average((effects**2).sum(axis=1), weights=table.weight[rows])
        )
    metrics = {
        "n_parameters": weights.size + len(weights),
        "effective_parameters": model.freedom + len(weights),
        "n_pairs": sum(len(columns) > 1 for columns in set(term_columns)),
    }
    return Explanation(importances=importances, metrics=metrics)
