"""Choosing lam on the exact path, then solving or descending to the kept model."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from fitpath.features.clipping import get_requested_quantiles, propose_clip_quantiles
from fitpath.features.design import Design
from fitpath.features.linear_design import LinearDesign
from fitpath.features.polynomial import build_polynomial_basis, find_nearly_constant_features
from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.basis import Basis
from fitpath.inference.errors import InputError
from fitpath.inference.penalties import ElasticNetPenalty, Penalty
from fitpath.progress import ignore_progress
from fitpath.reading.table import Table
from fitpath.selection.curve import Curve
from fitpath.selection.early_stopping import fit_iterations
from fitpath.selection.folds import Fold
from fitpath.selection.parallel import limit_to_one_core
from fitpath.settings.checks import is_number
from fitpath.solvers.losses import Loss, SquaredLoss
from fitpath.solvers.path import LinearPath, Status
from fitpath.trainers.base import MIN_PARALLEL_CELLS, Trainer
from fitpath.trainers.linear.clipping import ClipTrial, choose_clipping
from fitpath.trainers.linear.descent_trace import trace_descent
from fitpath.trainers.linear.explanation import explain_linear_fit
from fitpath.trainers.linear.gradient_descent import check_stable_rate, create_step_spec
from fitpath.trainers.linear.problem import LambdaChoice, LinearProblem, LinearSolution
from fitpath.trainers.linear.regularization_path import (
    build_lambda_grid,
    create_lambda_spec,
    solve_path,
)
from fitpath.trainers.objective import get_column_values, get_monotone_signs
from fitpath.trainers.result import FitResult

MIN_PARALLEL_LOGITS = 1_000_000  # Newton's many small NumPy calls contend for the GIL


class LinearTrainer(Trainer):
    """A penalized linear model on polynomial terms. Subclasses fix its task and its penalty."""

    has_objective = has_monotone = True

    def __post_init__(self) -> None:
        super().__post_init__()
        model = self.settings.model
        if model.penalty is not None and self.settings.training.name != "adam":
            raise InputError("A penalty of your own needs autograd: add training=adam.")
        if model.penalty is not None and not is_number(model.lam):
            raise InputError(
                "A penalty of your own needs a number for model.lam; sweep to choose it."
            )
        if model.penalty is not None and (model.monotone or model.penalty_factors):
            raise InputError("model.monotone and model.penalty_factors need the built-in penalty.")
        if self.settings.validation.name == "none" and not is_number(self.lam):
            raise InputError(
                "Choosing lam needs validation: give model.lam one number, or use folds."
            )

    @property
    def lam(self) -> Any:
        """auto, a number, or a list to choose from."""
        return self.settings.model.lam

    @property
    def l1_ratio(self) -> float:
        """The L1 norm's fraction of the penalty."""
        return self.settings.model.l1_ratio

    @property
    def is_iterative(self) -> bool:
        """Whether the kept model comes from gradient steps, and not from an exact solver."""
        return self.settings.training.name != "exact"

    def list_used_keys(self) -> set[str]:
        model, training = self.settings.model, self.settings.training
        keys = {"model.degree", "model.center", "model.interactions", "model.lam"}
        keys |= {"training.name", "training.device"}
        keys.add("model.l1_ratio" if model.penalty is None else "model.penalty")
        if self.l1_ratio and self.settings.validation.bootstrap:
            keys.add("validation.bootstrap")
        if model.penalty_factors and self.lam != 0:
            keys.add("model.penalty_factors")
        if self.task != "regression":
            keys.add("model.class_weight")
        if self.is_iterative:
            keys |= {"training.lr", "training.max_steps"} | self.list_stopping_keys()
        if training.name == "gd":
            keys.add("training.momentum")
        if training.name == "adam":
            keys |= {"training.batch_size", "training.optimizer", "training.seed"}
        return keys | super().list_used_keys()

    def describe(self) -> str:
        model, training = self.settings.model, self.settings.training
        penalty = " with your own penalty" if model.penalty else ""
        return f"{super().describe()} of degree {model.degree}{penalty}, training={training.name}"

    def build_basis(self, design: Design) -> Basis:
        """Return the unscaled terms of one fold's encoding."""
        model, columns = self.settings.model, design.table.columns
        is_guarded = self.settings.data.clip and model.degree > 1
        excluded = find_nearly_constant_features(design, model.degree) if is_guarded else ()
        return build_polynomial_basis(
            design.encoding, columns, model.degree, model.interactions, model.center, excluded
        )

    def create_penalty(self, design: LinearDesign) -> Penalty:
        """Return the penalty on one fold's terms."""
        model, table = self.settings.model, design.table
        if not (model.penalty_factors or model.monotone):
            return ElasticNetPenalty(self.l1_ratio)
        sources = design.encoding.sources
        term_columns = [sources[list(features)] for features in design.basis.term_features]
        by_column = get_column_values("model.penalty_factors", model.penalty_factors, table, 1)
        factors = [by_column[columns].max() for columns in term_columns]
        feature_signs = get_monotone_signs(self.settings, table)[sources]
        feature_signs[len(design.encoding.numbers.columns) : design.encoding.numeric_count] = 0
        signs = [feature_signs[list(features)] for features in design.basis.term_features]
        if any(len(each) > 1 and each.any() for each in signs):
            raise InputError(
                "model.monotone cannot hold for a column with powers or products: use "
                "model.degree=1 without that column in model.interactions, or a spline "
                "model (model=spline)."
            )
        return ElasticNetPenalty(self.l1_ratio, factors, [each[0] for each in signs])

    def create_problem(self, table: Table, folds: Sequence[Fold], loss: Loss) -> LinearProblem:
        """Return the parts of the fit that every fold shares."""
        settings = self.settings
        cell_count = len(table) * len(table.columns) * settings.model.degree**2
        is_parallel = cell_count > MIN_PARALLEL_CELLS
        if not isinstance(loss, SquaredLoss):
            is_parallel = cell_count * max(1, len(table.classes)) > MIN_PARALLEL_LOGITS
        return LinearProblem(
            table=table,
            settings=settings,
            validator=self.create_validator(table, folds, is_parallel, loss),
            config=self.create_design_config(
                table,
                link=loss.link,
                use_reference_level=self.lam == 0,
                allow_sparse=settings.training.name != "adam",
                device=settings.training.device,
            ),
            loss=loss,
            build_basis=self.build_basis,
            create_penalty=self.create_penalty,
            is_guarded=bool(settings.data.clip),
        )

    def fit(self, table: Table, rows: Ints, folds: Sequence[Fold]) -> FitResult:
        quantiles = get_requested_quantiles(table, self.settings.data.clip)
        problem = self.create_problem(table, folds, self.create_loss(table, rows))
        return self._fit(problem, rows, quantiles, is_refit=False)

    def _fit(
        self, problem: LinearProblem, rows: Ints, quantiles: Floats, is_refit: bool
    ) -> FitResult:
        is_large = problem.validator.is_parallel or problem.create_module
        with nullcontext() if is_large else limit_to_one_core():
            choice = self._choose_lambda(problem, rows, quantiles)
            if not self.is_iterative:
                solution = _solve_exactly(problem, choice)
            else:
                if not is_refit:
                    check_stable_rate(problem, choice.designs)
                solution = _descend(problem, choice)
        build_predictor = partial(problem.build_predictor, lam=choice.lam)
        hyperparameters = {} if problem.create_module else {"lam": choice.lam}
        if self.is_iterative:
            hyperparameters["best_step"] = solution.step_count
        if self.settings.data.clip not in (False, "range"):
            hyperparameters["clip"] = choice.clip_quantiles.max()
        return FitResult(
            predictor=build_predictor(choice.design, solution.model),
            rows=choice.design.rows,
            fold_predictors=list(
                map(build_predictor, choice.designs, solution.fold_models, strict=False)
            ),
            loss=problem.loss,
            status=solution.status,
            hyperparameters=hyperparameters,
            path=choice.path,
            curve=solution.curve,
            explain=partial(explain_linear_fit, problem, choice, solution),
            refit=partial(self._refit, problem, choice, solution.step_limit),
            add_test_scores=partial(_add_test_scores, problem, choice),
        )

    def _choose_lambda(self, problem: LinearProblem, rows: Ints, quantiles: Floats) -> LambdaChoice:
        """Also chooses the clipping, under data.clip=auto."""
        validator, model = problem.validator, self.settings.model
        fold_count = len(validator.folds)
        designs = problem.build_designs(validator.list_training_rows(rows), quantiles)
        if self.lam == "auto":
            lams = build_lambda_grid(problem, designs[-1])
        elif self.l1_ratio and np.any(self.lam) and designs[-1].response.transform.scale != 1:
            raise InputError("The target's unit is too extreme for a given model.lam: use auto.")
        else:
            lams = np.unique(np.array(self.lam, dtype=float))[::-1].copy()
        proposed = np.zeros_like(quantiles)
        # A user's module or penalty has no exact path for a trial.
        has_exact_path = not (problem.create_module or model.penalty)
        if self.settings.data.clip == "auto" and has_exact_path and designs[-1].feature_count:
            proposed = propose_clip_quantiles(designs[-1], designs[:fold_count], model.degree > 2)
        if not fold_count or (len(lams) == 1 and not proposed.any() and self.is_iterative):
            return LambdaChoice(float(lams[0]), quantiles, designs)

        spec = create_lambda_spec(problem, designs[0], lams)
        unclipped = ClipTrial(quantiles, designs, validator.search(spec, designs[:fold_count]))
        trial = choose_clipping(problem, spec, unclipped, proposed) if proposed.any() else unclipped
        designs = trial.designs
        if trial is not unclipped and fold_count > 1:
            designs = designs + problem.build_designs([rows], trial.quantiles)
        index = trial.search.choose().index
        return LambdaChoice(
            lam=float(lams[index]),
            clip_quantiles=trial.quantiles,
            designs=designs,
            path=validator.build_curve(spec, trial.search, index) if len(lams) > 1 else None,
            fold_optima=[trial.search.get_model(fold, index) for fold in range(fold_count)],
            optimal_loss=float(trial.search.losses[index]),
        )

    def _refit(
        self, problem: LinearProblem, choice: LambdaChoice, step_limit: int, rows: Ints
    ) -> FitResult:
        changes: dict[str, Any] = {"max_steps": step_limit} if step_limit else {"name": "exact"}
        settings = replace(
            self.settings,
            model=replace(self.settings.model, lam=choice.lam),
            training=replace(self.settings.training, **changes),
        )
        fixed = replace(self, settings=settings, progress=ignore_progress, watch=None)
        return fixed._fit(
            fixed.create_problem(problem.table, [], problem.loss), rows, choice.clip_quantiles, True
        )


def _solve_exactly(problem: LinearProblem, choice: LambdaChoice) -> LinearSolution:
    # A fold's model is a good start, if it has the same terms and a finite optimum.
    has_same_terms = choice.designs[0].feature_count == choice.design.feature_count
    start = choice.fold_optima[0] if choice.fold_optima and has_same_terms and choice.lam else None
    exact = solve_path(
        problem, choice.design, np.array([choice.lam]), cast("LinearPath | None", start), True
    )
    return LinearSolution(
        model=exact.models,
        fold_models=choice.fold_optima,
        status=Status.CONVERGED if exact.converged else Status.NOT_CONVERGED,
        duality_gap=float(exact.gaps[0]) if choice.lam else None,
    )


def _descend(problem: LinearProblem, choice: LambdaChoice) -> LinearSolution:
    training = problem.settings.training
    spec = create_step_spec(problem, choice.designs[0], choice.lam, choice.optimal_loss)
    # Descent on a smooth loss divides its rows among threads, so BLAS needs none.
    has_own_threads = training.name == "gd" and not problem.is_quadratic
    with limit_to_one_core() if has_own_threads else nullcontext():
        curve = trace_descent(problem, choice)
        stops_early = training.early_stopping
        fit = curve or fit_iterations(problem.validator, spec, choice.designs, stops_early, True)
    if isinstance(fit, Curve):
        return replace(
            _solve_exactly(problem, choice), curve=fit, step_count=int(fit.positions[-1])
        )
    return LinearSolution(
        model=fit.model,
        fold_models=choice.fold_optima if fit.fold_models is None else fit.fold_models,
        status=fit.status,
        curve=fit.curve,
        step_count=fit.step_count,
        step_limit=fit.step_limit,
    )


def _add_test_scores(
    problem: LinearProblem, choice: LambdaChoice, curve: Curve, rows: Ints
) -> Curve:
    if curve.axis == "lam":
        spec = create_lambda_spec(problem, choice.design, curve.positions)
    else:
        spec = create_step_spec(problem, choice.design, choice.lam, None)
    return problem.validator.add_test_scores(spec, choice.design, curve, rows)
