"""One run: settings and a table in, a Result out."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fitpath.experiment.calibration import calibrate_predictor
from fitpath.experiment.diagnostics import iter_notes
from fitpath.experiment.effects import compute_effects
from fitpath.experiment.evaluation import (
    compute_coverage,
    compute_mean_cost,
    merge_fold_predictions,
    predict_baseline,
    predict_folds,
    predict_rows,
    score_parts,
    summarize_scores,
)
from fitpath.experiment.importance import rank_columns
from fitpath.experiment.leakage import iter_leak_warnings
from fitpath.experiment.preparation import prepare_table
from fitpath.experiment.resampling import (
    compute_learning_curve,
    iter_nested_predictions,
    predict_latest_rows,
    refit_model,
)
from fitpath.experiment.result import Result
from fitpath.experiment.training import normalize_weights, train_model
from fitpath.inference.arrays import Ints
from fitpath.progress import Progress, ignore_progress
from fitpath.reading.builtin import load_builtin
from fitpath.reading.table import Table
from fitpath.selection.curve import Curve
from fitpath.selection.folds import Fold, leave_gap, make_folds, split_test
from fitpath.settings import Settings, TableSettings
from fitpath.trainers import FitResult, Trainer, create_trainer
from fitpath.trainers.base import list_metric_names
from fitpath.trainers.result import Coefficients


def load_run_table(settings: Settings, progress: Progress = ignore_progress) -> Table:
    """Read or generate the table that `settings.data` names, for the task of its model."""
    task = create_trainer(settings).task
    if not isinstance(settings.data, TableSettings):
        return load_builtin(settings.data, task)
    from fitpath.reading.load import load_table

    column, is_grouped = settings.validation.column, settings.validation.name == "group"
    return load_table(settings.data, task, column, progress, is_grouped)


def run_experiment(
    settings: Settings,
    table: Table,
    progress: Progress = ignore_progress,
    watch: Callable[[Curve], None] = lambda curve: None,
) -> Result:
    """Split `table`, fit the model, and evaluate it. `watch` sees each curve as it grows."""
    data, validation = settings.data, settings.validation
    trainer = create_trainer(settings, progress=progress, watch=watch)
    table = normalize_weights(prepare_table(table, settings))
    split = split_test(table, data.test_size, data.seed, validation.name)
    split = leave_gap(table, split, validation.gap)
    folds = make_folds(table, split.train, validation)
    fit = train_model(trainer, table, split.train, folds)
    result = _evaluate_fit(trainer, fit, table, split, folds)

    notes = list(iter_notes(result, trainer))
    explanation = saved_explanation = fit.explain()
    predictor = result.model
    all_rows = np.flatnonzero(table.weight) if validation.is_refitted else fit.rows
    if len(all_rows) > len(fit.rows):
        progress("refitting to all rows", 0, 1)
        saved = refit_model(trainer, fit, table, all_rows)
        predictor = replace(
            saved.predictor,
            threshold=predictor.threshold,
            costs=predictor.costs,
            intervals=predictor.intervals,
        )
        saved_explanation = saved.explain()
        notes.append(
            f"After the test was scored, the saved model was refitted to all {len(all_rows):,} "
            "rows. The scores are those of the model before that."
        )
    is_used = predictor.find_used_columns()
    importances = rank_columns(fit, table, folds, is_used)
    encoding = replace(predictor.encoding, unused_columns=tuple(np.flatnonzero(~is_used).tolist()))
    names = {column.name: index for index, column in enumerate(table.columns)}
    ranked = [names[name] for name in importances if is_used[names[name]]]
    metrics = result.metrics | {**fit.hyperparameters, **saved_explanation.metrics}
    return replace(
        result,
        model=replace(predictor, encoding=encoding),
        metrics={name: float(value) for name, value in metrics.items() if math.isfinite(value)},
        importances=importances,
        effects=compute_effects(predictor, table, all_rows, ranked),
        coefficients=_merge_coefficients(saved_explanation.coefficients, explanation.coefficients),
        rounds=explanation.rounds,
        warnings=list(iter_leak_warnings(table, split.train)),
        notes=[*explanation.notes, *notes],
    )


def _evaluate_fit(
    trainer: Trainer, fit: FitResult, table: Table, split: Fold, folds: Sequence[Fold]
) -> Result:
    """Calibrate the kept model on the folds' predictions, and compute every score."""
    settings, validation = trainer.settings, trainer.settings.validation
    metric = trainer.create_metric(table, fit.loss)
    all_metrics = [replace(metric, name=name) for name in list_metric_names(table, fit.loss)]
    summarize = partial(summarize_scores, all_metrics, table, validation.repeat_count)

    fold_predictions = predict_folds(fit, table, folds)
    out_of_fold = merge_fold_predictions(table, fold_predictions)
    predictor = calibrate_predictor(fit, table, settings, out_of_fold)
    validated = [(predictions, predictor) for predictions in fold_predictions]
    fold_scores, metrics = score_parts([metric], table, validated), summarize("val", validated)
    del fold_predictions, validated  # to bound the memory of a large table
    baselines = [(predict_baseline(table, fold, fit.loss), None) for fold in folds]

    train = predict_rows(predictor, table, fit.rows, trainer.progress)
    test = predict_rows(predictor, table, split.val, trainer.progress)
    metrics |= summarize("train", [(train, predictor)]) | summarize("test", [(test, predictor)])
    metrics |= summarize("baseline_val", baselines)
    metrics |= summarize("baseline_test", [(predict_baseline(table, split, fit.loss), None)])
    metrics |= compute_coverage(predictor, table, test)
    if validation.nested and folds:
        metrics |= summarize("nested", iter_nested_predictions(trainer, table, folds))
    if latest := predict_latest_rows(trainer, fit, table):
        metrics |= summarize("time", [(latest, predictor)])
    metrics["n_rows"] = int(np.count_nonzero(table.weight))
    if len(table.classes) == 2:
        metrics["threshold"] = predictor.threshold
        for prefix, predictions in (("val", out_of_fold), ("test", test)):
            if predictor.costs and len(predictions.rows):
                metrics[f"{prefix}_cost"] = compute_mean_cost(predictor, table, predictions)

    path, curve = fit.path, fit.curve
    if validation.show_test and len(split.val):
        path, curve = (each and fit.add_test_scores(each, split.val) for each in (path, curve))
    has_learning_curve = validation.learning_curve and folds
    return Result(
        settings=settings,
        table=table,
        model=predictor,
        description=trainer.describe(),
        status=fit.status,
        metric=metric.name,
        metrics=metrics,
        fold_scores=fold_scores[:, 0],
        baseline_scores=score_parts([metric], table, baselines)[:, 0],
        split_digest=_compute_split_digest(table, split.val, folds),
        train=train,
        out_of_fold=out_of_fold,
        test=test,
        loss=fit.loss,
        path=path,
        curve=curve,
        members=list(fit.members),
        learning_curve=compute_learning_curve(trainer, fit, table, folds)
        if has_learning_curve
        else None,
    )


def _merge_coefficients(
    saved: Coefficients | None, validated: Coefficients | None
) -> Coefficients | None:
    """The saved model's, with what only the folds give, if both models have the same terms."""
    if saved is None or validated is None or saved.terms != validated.terms:
        return saved
    return replace(saved, kept_share=validated.kept_share, path=validated.path)


def _compute_split_digest(table: Table, test_rows: Ints, folds: Sequence[Fold]) -> str:
    digest = hashlib.sha256(repr((table.digest, table.target, table.classes)).encode())
    for part in (table.y, table.weight, test_rows, *(fold.val for fold in folds)):
        digest.update(np.ascontiguousarray(part).data)
        digest.update(b"|")
    return digest.hexdigest()[:16]
