"""AdaBoost, whose rounds are its path."""

from collections.abc import Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from fitpath.features.clipping import get_requested_quantiles
from fitpath.features.design import Design
from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.errors import InputError
from fitpath.inference.links import SoftmaxLink
from fitpath.inference.predictor import Predictor
from fitpath.progress import ignore_progress
from fitpath.reading.table import Table
from fitpath.selection.choice import SelectionRule, select_candidate
from fitpath.selection.cross_validation import CrossValidator, PathSpec
from fitpath.selection.curve import Curve
from fitpath.selection.early_stopping import count_stalled_steps, fit_iterations
from fitpath.selection.folds import Fold
from fitpath.selection.metrics import Batch
from fitpath.selection.parallel import limit_to_one_core
from fitpath.selection.path_search import PathSearch, SearchSchedule
from fitpath.selection.scoring import create_row_scorer
from fitpath.selection.temperature_scaling import create_tempered_scorer, fit_inverse_temperature
from fitpath.settings.defaults import read_packaged_config
from fitpath.solvers.path import ModelPath
from fitpath.solvers.trees import AdaBoostSolver
from fitpath.solvers.trees.booster import RoundsPath
from fitpath.trainers.base import MIN_PARALLEL_CELLS, Trainer
from fitpath.trainers.result import BoostingHistory, Explanation, FitResult

DEFAULT_ROUNDS = read_packaged_config("model/adaboost")["n_estimators"]
# The candidates of max_depth=auto. The first is the default without validation.
CLASSIFICATION_DEPTHS, REGRESSION_DEPTHS = (1, 2, 4, 8, 12), (3, 5, 8, 12)
MIN_DEPTH_GAIN = 0.01  # of the loss


class _DepthTrial(NamedTuple):
    depth: int
    search: PathSearch
    loss: float  # at its chosen round
    samples: Floats  # the same in each fold


class AdaBoostTrainer(Trainer):
    """SAMME, SAMME.R or R2, on built-in trees or on `model.learner`."""

    @property
    def task(self) -> str:
        if (algorithm := self.settings.model.algorithm) == "auto":
            return super().task
        return "regression" if algorithm == "r2" else "classification"

    def list_used_keys(self) -> set[str]:
        keys = {"model.algorithm", "model.n_estimators", "model.learning_rate", "training.seed"}
        keys.add("model.max_depth" if self.settings.model.learner is None else "model.learner")
        if self.task != "classification":
            keys.add("model.loss")
        if self.task != "regression":
            keys.add("model.class_weight")
        return keys | self.list_stopping_keys() | super().list_used_keys()

    def describe(self) -> str:
        name, algorithm = self.settings.model.name, self.settings.model.algorithm
        return name if algorithm == "auto" else f"{name} ({algorithm})"

    def fit(self, table: Table, rows: Ints, folds: Sequence[Fold]) -> FitResult:
        settings = self.settings
        is_parallel = len(table) * len(table.columns) > MIN_PARALLEL_CELLS
        validator = self.create_validator(table, folds, is_parallel)
        quantiles = get_requested_quantiles(table, settings.data.clip)
        config = self.create_design_config(
            table, clip_quantiles=quantiles, allow_sparse=settings.model.learner is None
        )
        with nullcontext() if is_parallel else limit_to_one_core():
            row_sets = validator.list_training_rows(rows)
            designs = validator.map(partial(Design, table, config=config), row_sets)
            depth, search = self._choose_depth(validator, designs)
            spec = self._create_path_spec(table, len(folds), depth)
            early_stopping = settings.training.early_stopping
            fit = fit_iterations(validator, spec, designs, early_stopping, False, search)
            fold_predictors = list(
                map(_build_predictor, designs, fit.fold_models or (), strict=False)
            )
            predictor = _build_predictor(designs[-1], fit.model)
            if table.classes and folds:
                link = _fit_link(designs[-1], folds, fold_predictors)
                predictor = _set_link(predictor, link)
                fold_predictors = [_set_link(each, link) for each in fold_predictors]

        hyperparameters: dict[str, float] = {"best_step": fit.step_count}
        if settings.model.learner is None:
            hyperparameters["max_depth"] = depth
        if settings.data.clip not in (False, "range"):
            hyperparameters["clip"] = quantiles.max()
        if isinstance(predictor.response.link, SoftmaxLink):
            hyperparameters["softening"] = predictor.response.link.inverse_temperature
        return FitResult(
            predictor=predictor,
            rows=designs[-1].rows,
            fold_predictors=fold_predictors,
            status=fit.status,
            hyperparameters=hyperparameters,
            curve=fit.curve,
            explain=partial(self._explain, designs[-1], cast("AdaBoostSolver", fit.solver)),
            refit=partial(self._refit, table, depth, fit.step_count, predictor),
            add_test_scores=partial(_add_test_scores, validator, spec, designs[-1], predictor),
        )

    def _choose_depth(
        self, validator: CrossValidator, designs: Sequence[Design]
    ) -> tuple[int, PathSearch | None]:
        """Deepen the trees for as long as that lowers the loss by over a standard error."""
        model, table, fold_count = self.settings.model, designs[0].table, len(validator.folds)
        depths = CLASSIFICATION_DEPTHS if table.classes else REGRESSION_DEPTHS
        if model.max_depth != "auto":
            return model.max_depth, None
        if model.learner is not None or not fold_count:
            return depths[0], None
        rule = SelectionRule(margin=1, min_gain=MIN_DEPTH_GAIN, repeat_count=validator.repeat_count)
        best: _DepthTrial | None = None
        for depth in depths:
            try:
                search = validator.search(
                    self._create_path_spec(table, fold_count, depth), designs[:fold_count]
                )
            except InputError:  # as for XOR, where stumps are no better than chance
                if depth == depths[-1]:
                    raise
                continue
            index = search.choose().index if self.settings.training.early_stopping else -1
            trial = _DepthTrial(depth, search, search.losses[index], search.samples[:, index])
            if best is None:
                best = trial
                continue
            losses, samples = np.array([trial.loss, best.loss]), np.c_[trial.samples, best.samples]
            if select_candidate(losses, samples, rule).index:
                break
            best = trial
        assert best is not None
        return best.depth, best.search

    def _create_path_spec(self, table: Table, fold_count: int, depth: int) -> PathSpec[Design]:
        model, training = self.settings.model, self.settings.training
        rule = SelectionRule(one_standard_error=self.settings.validation.rule == "1se")
        if not table.classes and fold_count > 1 and not rule.one_standard_error:
            # The median of a few trees is noisy, and a refit does not repeat an early round's gain.
            rule = SelectionRule(margin=2)
        limit = DEFAULT_ROUNDS if model.n_estimators == "auto" else model.n_estimators
        count_stalled = partial(count_stalled_steps, training, limit)
        return PathSpec(
            axis="round",
            start_solver=partial(self._start_solver, depth),
            schedule=SearchSchedule(
                limit, 64, 256, count_stalled if training.early_stopping else None
            ),
            rule=rule,
            create_scorer=create_tempered_scorer,
            is_thread_safe=model.learner is None,
        )

    def _start_solver(self, depth: int, design: Design) -> AdaBoostSolver:
        model, class_count = self.settings.model, len(design.table.classes)
        # At a rate of 1, R2's weights move to the outliers before enough trees have been averaged.
        algorithm, rate = ("samme", 1.0) if class_count else ("r2", 0.5)
        return AdaBoostSolver(
            *design.training_set,
            classes=class_count,
            algorithm=algorithm if model.algorithm == "auto" else model.algorithm,
            learning_rate=rate if model.learning_rate == "auto" else model.learning_rate,
            max_depth=depth,
            loss=model.loss,
            learner=model.learner,
            seed=self.settings.training.seed,
        )

    def _refit(
        self, table: Table, depth: int, round_count: int, kept: Predictor, rows: Ints
    ) -> FitResult:
        model = replace(self.settings.model, max_depth=depth, n_estimators=round_count)
        settings = replace(self.settings, model=model)
        result = replace(self, settings=settings, progress=ignore_progress, watch=None).fit(
            table, rows, []
        )
        response = replace(result.predictor.response, link=kept.response.link)
        return replace(result, predictor=replace(result.predictor, response=response))

    def _explain(self, design: Design, solver: AdaBoostSolver) -> Explanation:
        table, importances = design.table, None
        if (by_feature := solver.compute_importances()).any():
            importances = np.bincount(design.encoding.sources, by_feature, len(table.columns))
        notes = []
        if self.settings.validation.name == "time" and not table.classes:
            notes.append("Trees cannot carry a trend beyond the training rows; a linear model can.")
        rounds = BoostingHistory(
            solver.errors, solver.votes, solver.first_weights, solver.row_weights
        )
        return Explanation(importances=importances, rounds=rounds, notes=notes)


def _build_predictor(design: Design, model: ModelPath) -> Predictor:
    assert isinstance(model, RoundsPath)
    return design.build_predictor(model.booster.build_module(model.stop))


def _fit_link(design: Design, folds: Sequence[Fold], predictors: list[Predictor]) -> SoftmaxLink:
    """Scale the logits by the factor that minimizes the out-of-fold log loss."""
    table = design.table
    batches = (
        Batch(table.y[rows], design.get_loss_weights(rows), predictor.compute_outputs(x)[None])
        for fold, predictor in zip(folds, predictors, strict=True)
        for rows, x in table.iter_blocks(fold.val)
    )
    factors, _ = fit_inverse_temperature(batches)
    return SoftmaxLink(float(factors[0]))


def _set_link(predictor: Predictor, link: SoftmaxLink) -> Predictor:
    return replace(predictor, response=replace(predictor.response, link=link))


def _add_test_scores(
    validator: CrossValidator,
    spec: PathSpec[Design],
    design: Design,
    kept: Predictor,
    curve: Curve,
    rows: Ints,
) -> Curve:
    design = copy(design)
    design.response = kept.response  # test rows must not tune the temperature
    spec = replace(spec, create_scorer=create_row_scorer)
    return validator.add_test_scores(spec, design, curve, rows)
