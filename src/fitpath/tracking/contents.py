"""Converts a Result to a record: what is logged, and under which keys."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np

from fitpath.experiment.profile import TrainingProfile
from fitpath.experiment.result import Result
from fitpath.inference.arrays import Floats, Ints
from fitpath.report.charts import build_charts
from fitpath.report.run_report import write_report
from fitpath.report.summary import format_summary
from fitpath.report.tables import write_tables
from fitpath.report.text import format_status
from fitpath.selection.curve import Curve
from fitpath.tracking.filesystem import report_temporary_write_errors
from fitpath.tracking.model import write_model
from fitpath.tracking.record import (
    CHARTS_FILE,
    SUMMARY_FILE,
    DatasetMetadata,
    RunDirectory,
    RunMetadata,
    Series,
    Tag,
)

_MAX_POINT_COUNT = 50  # logging a point is slow, and the artifacts have them all
_MAX_TAG_LENGTH = 7500  # MLflow truncates longer tags


def write_result(result: Result, metadata: RunMetadata, record: RunDirectory) -> RunMetadata:
    """Writes the artifacts and the model to `record`, and returns the FINISHED run's metadata."""
    earlier_files = set(record.artifacts.iterdir())
    try:
        with report_temporary_write_errors():
            write_tables(result, record.artifacts)
            charts = build_charts(result)
            charts.save(record.artifacts / CHARTS_FILE)
            write_report(result, metadata.name, charts.plots, record.artifacts)
            summary = format_summary(result) + "\n"
            (record.artifacts / SUMMARY_FILE).write_text(summary, encoding="utf-8")
            model = None
            if not result.reevaluation:
                model = write_model(result.model, record.model)
                TrainingProfile.build(result).save(record.model)
    except BaseException:
        # No partial file is uploaded, and a full disk has room for the FAILED run's metadata.
        shutil.rmtree(record.model, ignore_errors=True)
        for path in set(record.artifacts.rglob("*")) - earlier_files:
            if path.is_file():
                path.unlink()
        raise
    series = build_curve_series(result.path) | build_curve_series(result.curve)
    return replace(
        metadata,
        tags=metadata.tags | _build_tags(result),
        metrics={_sanitize_key(key): float(value) for key, value in result.metrics.items()},
        series=series | _build_round_series(result) | _build_member_series(result),
        dataset=DatasetMetadata(result.table.name, result.table.digest, result.table.source),
        model=model,
    ).mark_ended("FINISHED")


def build_curve_series(curve: Curve | None) -> Series:
    """The folds' mean and standard deviation, by step or round, or by index beside `path/lam`."""
    if curve is None or not len(curve.positions):
        return {}
    by_lam = curve.axis == "lam"
    indices = _downsample(len(curve.positions), curve.chosen, dense_start=not by_lam)
    lines = {"lam": curve.positions[indices]} if by_lam else {}
    with np.errstate(all="ignore"):
        for split, scores in (("train", curve.train), ("val", curve.val)):
            if len(scores):
                lines[f"{split}_{curve.metric}"] = scores[:, indices].mean(axis=0)
        if len(curve.val) > 1:
            lines[f"val_{curve.metric}_sd"] = curve.val[:, indices].std(axis=0, ddof=1)
    if curve.test is not None:
        lines[f"test_{curve.metric}"] = curve.test[indices]
    prefix, steps = ("path", indices) if by_lam else ("curve", curve.positions[indices])
    return {f"{prefix}/{name}": _build_points(steps, values) for name, values in lines.items()}


def _build_round_series(result: Result) -> Series:
    if result.rounds is None:
        return {}
    indices = _downsample(len(result.rounds.votes), -1, dense_start=True)
    return {
        "curve/learner_error": _build_points(indices + 1, result.rounds.errors[indices]),
        "curve/learner_vote": _build_points(indices + 1, result.rounds.votes[indices]),
    }


def _build_member_series(result: Result) -> Series:
    """Each member's weight, validation score and curves, under members/NAME/."""
    series: Series = {}
    for member in result.members:
        values = {"weight": member.weight, f"val_{result.metric}": member.score}
        own = {key: [(0, value)] for key, value in values.items() if np.isfinite(value)}
        own |= build_curve_series(member.path) | build_curve_series(member.curve)
        series |= {f"members/{member.name}/{key}": points for key, points in own.items()}
    return series


def _downsample(length: int, chosen_index: int, dense_start: bool) -> Ints:
    """About _MAX_POINT_COUNT indices, including the first, the last and `chosen_index`."""
    if length <= _MAX_POINT_COUNT:
        return np.arange(length)
    if dense_start:  # where descent and boosting change fastest
        half = _MAX_POINT_COUNT // 2
        positions = np.r_[np.linspace(1, length, half), np.geomspace(1, length, half)]
    else:
        positions = np.linspace(1, length, _MAX_POINT_COUNT)
    return np.union1d(np.rint(positions).astype(int) - 1, [chosen_index % length])


def _build_points(steps: Floats | Ints, values: Floats) -> list[tuple[int, float]]:
    finite = np.isfinite(values)
    return list(zip(steps[finite].astype(int).tolist(), values[finite].tolist(), strict=True))


def _build_tags(result: Result) -> dict[str, str]:
    """Includes the fold scores, so that comparing runs downloads no artifacts."""
    if result.reevaluation:  # without Tag.METRIC, it is neither ranked nor a source of models
        return {Tag.TARGET: result.table.target, Tag.DATA: result.table.digest}
    scores = json.dumps([result.fold_scores.tolist(), result.baseline_scores.tolist()])
    return {
        Tag.METRIC: result.metric,
        Tag.STATUS: format_status(str(result.status)),
        Tag.TARGET: result.table.target,
        Tag.DATA: result.table.digest,
        Tag.SPLIT: result.split_digest,
    } | {
        f"{Tag.SCORES}.{index}": scores[start : start + _MAX_TAG_LENGTH]
        for index, start in enumerate(range(0, len(scores), _MAX_TAG_LENGTH))
    }


def _sanitize_key(key: str) -> str:
    """MLflow rejects a whole batch for one invalid key."""
    return re.sub(r"[^\w.\- /]", "_", key)[:250]
