"""A run's outcome in sentences."""

from typing import TYPE_CHECKING

from fitpath.report.text import format_count, format_metric_name, format_name_list, format_number
from fitpath.selection.choice import ROUNDING
from fitpath.settings.validation import get_loss_sign

if TYPE_CHECKING:
    from fitpath.experiment.result import Result

FOLD_NOUNS = {"time": "time-ordered fold", "group": "grouped fold", "holdout": "holdout set"}


def describe_verdict(result: Result) -> str:
    """Return how the model compares with the baseline, on the test and the validation rows."""
    # Class weights raise the unweighted log loss by design.
    metric = "auc" if result.has_weighted_curves else result.metric
    metrics, sentences = result.metrics, []
    scopes = {
        "test": f"On the {format_count(len(result.test.rows), 'test row')}",
        "val": "In validation",
    }
    for prefix, scope in scopes.items():
        score, baseline = (metrics.get(f"{key}{prefix}_{metric}") for key in ("", "baseline_"))
        if score is not None and baseline is not None:
            sentences.append(
                f"{scope}, {format_metric_name(metric)} is {format_number(score)}, "
                f"{_compare_scores(metric, score, baseline)} {format_number(baseline)}."
            )
    if not sentences and len(result.test.rows):
        return f"The test rows leave {format_metric_name(metric)} undefined."
    if not sentences:
        return "There is no held-out score, so nothing shows how the model does on new rows."
    if result.table.classes:
        constant = "the classes' frequencies"
    else:
        constant = "one mean" if result.table.exposure_index is None else "one rate"
    sentences.append(f"The baseline predicts {constant} for the same rows.")
    if original_scores := describe_original_scores(result):
        sentences.append(f"The original run had {original_scores}.")
    if "test_cost" in metrics:
        sentences.append(
            f"At the threshold {result.model.threshold:.3g}, the mean cost of a test row is "
            f"{format_number(metrics['test_cost'], 3)}."
        )
    return " ".join(sentences)


def describe_original_scores(result: Result) -> str:
    """Return the held-out scores of the run that trained a reevaluated model, or else ""."""
    scores = result.reevaluation.original_scores if result.reevaluation else {}
    name = format_metric_name(result.metric)
    return " and ".join(f"{split} {name} {format_number(v)}" for split, v in scores.items())


def describe_drift(result: Result) -> str:
    """Return which columns of a reevaluation have drifted, or "" for a training run."""
    if not result.reevaluation:
        return ""
    drifts = result.reevaluation.drifts
    if not (names := [drift.name for drift in drifts if drift.has_drifted]):
        return f"No drift was detected in {format_count(len(drifts), 'column')}."
    verb = "has" if len(names) == 1 else "have"
    scope = format_count(len(drifts), "column")
    return f"{len(names):,} of {scope} {verb} drifted from training: {format_name_list(names)}."


def describe_selection(result: Result) -> str:
    """Return which rows and which score chose the model."""
    validation, fold_count = result.settings.validation, len(result.fold_scores)
    if result.reevaluation:
        return "These rows chose nothing. The original run's report shows how it was validated."
    if not fold_count:
        return "No rows were set aside for validation."
    folds = format_count(fold_count, FOLD_NOUNS.get(validation.name, "fold"))
    prefix = "class-weighted " if result.has_weighted_curves else ""
    text = f"It was validated by {prefix}{format_metric_name(result.metric)} on {folds}."
    if validation.rule == "1se":
        text += " The simplest candidate within one standard error of the best was kept."
    return f"{text} The test rows chose nothing." if len(result.test.rows) else text


def _compare_scores(metric: str, score: float, baseline: float) -> str:
    gain = get_loss_sign(metric) * (baseline - score)
    if abs(gain) <= ROUNDING * abs(baseline):
        return "no better than the baseline's"
    relation = "better" if gain > 0 else "worse"
    if get_loss_sign(metric) < 0 or not abs(gain) < 10 * baseline:
        return f"{relation} than the baseline's"
    return f"{abs(gain) / baseline:.1%} {relation} than the baseline's"
