"""The summary's notes on a run's split, target and scores."""

from collections.abc import Iterator

import numpy as np

from fitpath.experiment.result import Result
from fitpath.features.sampling import subsample_rows
from fitpath.inference.arrays import Floats, Ints
from fitpath.reading.table import Table
from fitpath.selection.choice import compute_mean_and_error
from fitpath.settings.validation import get_loss_sign
from fitpath.trainers import Trainer

MAX_SKEWNESS = 1.5  # above which a non-negative target suits a GLM's objective


def iter_notes(result: Result, trainer: Trainer) -> Iterator[str]:
    """Yield the sentences for the summary that hold for any kind of model."""
    yield from _iter_split_notes(result.table, result.settings.validation.name)
    yield from _iter_validation_notes(result)
    if not result.table.classes:
        yield from _iter_regression_notes(result, trainer.has_objective)
    else:
        yield from _iter_rare_class_notes(result)
        yield from () if trainer.is_baseline else _iter_threshold_notes(result)
    yield from iter_score_notes(result, trainer.is_baseline)


def _iter_split_notes(table: Table, scheme: str) -> Iterator[str]:
    dated = table.date_indices
    setting = f"validation.column='{table.columns[dated[0]].name}'" if dated else ""
    if dated and scheme not in ("time", "none"):
        shuffled = "rows" if table.test is None else "training rows"
        yield (
            f"The table is dated, and its {shuffled} were shuffled, so only the time-ordered score "
            f"describes a forecast. To choose for forecasts, use validation=time {setting}."
        )
    elif dated and scheme == "time" and table.key is None:
        days = table.take_rows(subsample_rows(np.arange(min(len(table), 100_000)), 1000))[:, dated]
        if (np.diff(days, axis=0) < 0).any(axis=0).all():
            yield f"The folds follow the file's order, which is not by date: add {setting}."
    if scheme != "time" and table.key is not None and table.test is not None:
        shared = np.intersect1d(table.key[table.test], table.key[~table.test])
        if len(shared):
            yield (
                "Groups or copies that are in both the training and the test rows inflate the "
                f"test score: {len(shared):,}."
            )


def _iter_validation_notes(result: Result) -> Iterator[str]:
    validation, has_folds = result.settings.validation, len(result.fold_scores) > 0
    is_ignored = {
        "repeats": validation.repeats != validation.repeat_count,
        "nested": validation.nested and not has_folds,
        "learning_curve": validation.learning_curve and not has_folds,
    }
    for key in filter(is_ignored.get, is_ignored):
        yield f"validation.{key} has no effect under validation={validation.name}."
    if has_folds and not result.table.classes and result.model.intervals is None:
        yield (
            f"There are too few validation rows for {100 * validation.coverage:g}% intervals: "
            "lower validation.coverage."
        )


def _iter_regression_notes(result: Result, has_objective: bool) -> Iterator[str]:
    table, predictions = result.table, result.train.values
    y = table.y[result.train.rows]
    if y.min() < 0 or (has_objective and result.settings.model.objective != "squared"):
        return
    if (y % 1 == 0).all() and (y == 0).any():
        advice = "model.objective=poisson fits counts"
    elif (y == 0).any():
        advice = "model.objective=tweedie fits amounts with zeros"
    else:
        advice = "model.objective=gamma fits positive amounts"
    advice = advice if has_objective else f"model=gbm {advice}"
    if result.model.response.transform.log_shift is not None:
        if predictions.sum() < 0.9 * y.sum():
            yield (
                f"Fitted on its logarithm, '{table.target}' is predicted by its median. The "
                f"predictions add up to only {predictions.sum() / y.sum():.0%} of its total. "
                f"Without data.log, {advice} by their mean."
            )
    elif (negative := np.mean(predictions < 0)) > 0.01:
        yield (
            f"{negative:.0%} of the predictions are negative, which '{table.target}' never "
            f"is: {advice}."
        )
    elif _compute_skewness(y) > MAX_SKEWNESS:
        yield f"'{table.target}' is non-negative and skewed: {advice}."


def _compute_skewness(values: Floats) -> float:
    deviations = (values - values.mean()) / (np.ptp(values) or 1)
    return float(np.mean(deviations**3) / (np.mean(deviations**2) ** 1.5 or 1))


def _count_classes(result: Result) -> Ints:
    y = result.table.y[result.train.rows]
    return np.bincount(y.astype(int), minlength=len(result.table.classes))


def _iter_rare_class_notes(result: Result) -> Iterator[str]:
    table, counts = result.table, _count_classes(result)
    min_count = max(2, len(result.fold_scores) // result.settings.validation.repeat_count)
    rare = [f"'{table.classes[i]}' ({counts[i]})" for i in np.flatnonzero(counts < min_count)]
    if rare:
        yield f"Too few training rows to validate in every fold: class {', '.join(rare[:10])}."
    untested = np.setdiff1d(np.flatnonzero(counts), table.y[result.test.rows])
    if len(result.test.rows) and (names := [f"'{table.classes[index]}'" for index in untested]):
        yield f"The test rows have no {', '.join(names[:10])}, so their scores leave that out."


def _iter_threshold_notes(result: Result) -> Iterator[str]:
    table, model, counts = result.table, result.settings.model, _count_classes(result)
    if model.class_weight is not None:
        yield (
            "model.class_weight shifts the probabilities, which raises the log loss. Compare with "
            "other runs by AUC or balanced accuracy."
        )
    prevalence = counts[table.positive] / counts.sum() if len(counts) == 2 else 1
    if prevalence < 0.15 and result.model.threshold == 0.5 and model.class_weight is None:
        yield (
            f"Only {prevalence:.1%} of rows are '{table.classes[table.positive]}', so accuracy "
            "says little. To find them, set model.costs, or model.threshold=f1 or 10%."
        )
    if expected := model.top_fraction:
        is_called = result.model.predict_class_indices(result.train.values) == table.positive
        called = np.average(is_called, weights=table.weight[result.train.rows])
        if not expected / 2 <= called <= 2 * expected:
            yield f"The threshold calls {called:.1%} of training rows positive, not {expected:.0%}."


def iter_score_notes(result: Result, is_baseline: bool) -> Iterator[str]:
    """Yield a sentence for each score of `result` that is unexpectedly poor."""
    settings, metrics, test_count = result.settings, result.metrics, len(result.test.rows)
    if len(result.baseline_scores) and not is_baseline and settings.model.class_weight is None:
        score = compute_mean_and_error(result.fold_scores)[0]
        baseline = compute_mean_and_error(result.baseline_scores)[0]
        if get_loss_sign(result.metric) * (baseline - score) < 0.01 * abs(baseline):
            yield "In validation, the model does hardly better than the baseline, if at all."
    nominal, rounding = settings.validation.coverage, 1e-6 * np.ptp(result.table.y)
    coverage = metrics.get("test_coverage", nominal)
    if coverage < nominal - 0.05 - 3 * np.sqrt(nominal * (1 - nominal) / max(1, test_count)):
        yield (
            f"The intervals hold only {coverage:.0%} of the test rows, so those rows are unlike "
            "the validation rows: do not rely on the validation score or the intervals."
        )
    elif metrics.get("test_rmse", 0) > 3 * metrics.get("val_rmse", np.inf) + rounding:
        yield (
            "A few test rows are predicted far worse than any in validation: see worst_rows.csv."
        )
