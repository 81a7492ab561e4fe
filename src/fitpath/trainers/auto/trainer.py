"""Fitting each member on the same folds, and keeping one of them or their blend."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from fitpath.features.design import Design
from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.blend import compute_member_outputs
from fitpath.inference.errors import InputError
from fitpath.inference.response import TargetTransform
from fitpath.reading.table import Table
from fitpath.selection.choice import compute_mean_and_error
from fitpath.selection.folds import Fold
from fitpath.selection.parallel import limit_to_one_core
from fitpath.selection.stacking import FoldOutputs, Stacker
from fitpath.settings import ModelSettings, TrainingSettings
from fitpath.solvers.path import Status
from fitpath.trainers.base import Trainer, create_trainer
from fitpath.trainers.result import FitResult, Member

# From the simplest to the most complex.
REGRESSORS, CLASSIFIERS = ("lasso", "spline", "gbm"), ("logistic", "spline", "gbm")
SHARED_KEYS = ("objective", "power", "delta", "monotone", "class_weight")
# A member may be estimated to take this long, or a few times what boosted trees take for a cell.
MIN_BUDGET_SECONDS, BUDGET_SECONDS_PER_CELL = 60.0, 5e-5


class AutoTrainer(Trainer):
    """The simplest member that validates as well as the blend of all, or else that blend."""

    has_objective = has_monotone = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.settings.validation.name == "none":
            raise InputError("model=auto needs validation to weigh its members: use folds.")

    def list_used_keys(self) -> set[str]:
        keys = set() if self.task == "regression" else {"model.class_weight"}
        return keys | {"training.seed"} | super().list_used_keys()

    def fit(self, table: Table, rows: Ints, folds: Sequence[Fold]) -> FitResult:
        loss = self.create_loss(table, rows)
        validator = self.create_validator(table, folds, False, loss)
        config = self.create_design_config(table, link=loss.link)
        design = Design(table, validator.list_training_rows(rows)[-1], config)
        if len(folds) == 1:  # a log target's shift must suit the validation rows too
            design.response = Design(table, rows, config).response
        names = CLASSIFIERS if table.classes else REGRESSORS
        fits, errors = self._fit_members(names, table, rows, folds)
        transform = design.response.transform
        outputs = [
            _compute_fold_outputs(list(fits.values()), index, table, fold.val, transform)
            for index, fold in enumerate(folds)
        ]
        stacker = Stacker(design, loss, validator)
        with limit_to_one_core():
            weights, fold_weights = stacker.choose(outputs)
            scores = stacker.score(outputs, [np.eye(len(fits))] * len(folds), False)
        means, standard_errors = compute_mean_and_error(scores, validator.repeat_count)
        members = {name: Member(name, skip_reason=reason) for name, reason in errors.items()}
        for (name, fit), *values in zip(fits.items(), weights, means, standard_errors, strict=True):
            members[name] = Member(name, *map(float, values), path=fit.path, curve=fit.curve)
        fold_predictors = [
            design.blend_predictors([fit.fold_predictors[index] for fit in fits.values()], each)
            for index, each in enumerate(fold_weights)
        ]
        return replace(
            _blend_fits(list(fits.values()), weights, design),
            fold_predictors=fold_predictors,
            members=[members[name] for name in names],
        )

    def create_member(self, name: str) -> Trainer:
        """Return the trainer of that model with its own defaults, and this fit's constraints."""
        keys = {key: getattr(self.settings.model, key) for key in SHARED_KEYS}
        settings = replace(
            self.settings,
            model=ModelSettings(name, degree=1, **keys),
            training=TrainingSettings("exact", seed=self.settings.training.seed),
        )

        def report_progress(stage: str, done: int, total: int) -> None:
            self.progress(f"{name}: {stage}", done, total)

        return create_trainer(settings, progress=report_progress, watch=self.watch)

    def _fit_members(
        self, names: Sequence[str], table: Table, rows: Ints, folds: Sequence[Fold]
    ) -> tuple[dict[str, FitResult], dict[str, str]]:
        """The fits by name, and why each other member was skipped."""
        fits, reasons, errors = {}, {}, []
        budget = max(MIN_BUDGET_SECONDS, BUDGET_SECONDS_PER_CELL * len(rows) * len(table.columns))
        budget *= (1 + len(folds)) / 6  # so that the members do not depend on the number of folds
        for name in names:
            trainer = self.create_member(name)
            if (seconds := trainer.estimate_cost(table, rows)) > budget:
                reasons[name] = f"too large for this table, at about {seconds:,.0f} s"
                continue
            try:
                fits[name] = trainer.fit(table, rows, folds)
            except (InputError, MemoryError, np.linalg.LinAlgError) as error:
                reasons[name] = str(error) or type(error).__name__
                errors.append(error)
        if not fits:  # as for a wrong setting, which every member rejects
            raise errors[0]
        return fits, reasons


def _compute_fold_outputs(
    fits: Sequence[FitResult], fold: int, table: Table, rows: Ints, transform: TargetTransform
) -> FoldOutputs:
    blocks = [
        [compute_member_outputs(fit.fold_predictors[fold], x, transform) for fit in fits]
        for _, x in table.iter_blocks(rows)
    ]
    return FoldOutputs(rows, np.concatenate(blocks, axis=1))


def _blend_fits(fits: Sequence[FitResult], weights: Floats, design: Design) -> FitResult:
    """A lone member is kept as it is, with its coefficients and curves."""
    fits, weights = list(compress(fits, weights)), weights[weights > 0]
    if len(fits) == 1:
        return fits[0]
    has_converged = all(fit.status != Status.NOT_CONVERGED for fit in fits)
    return FitResult(
        predictor=design.blend_predictors([fit.predictor for fit in fits], weights),
        rows=design.rows,
        fold_predictors=[],
        loss=fits[0].loss,
        status=Status.CONVERGED if has_converged else Status.NOT_CONVERGED,
        refit=partial(_refit, fits, weights, design),
    )


def _refit(fits: Sequence[FitResult], weights: Floats, design: Design, rows: Ints) -> FitResult:
    refits = [fit.refit(rows) for fit in fits if fit.refit]
    return _blend_fits(refits, weights, Design(design.table, rows, design.config))
