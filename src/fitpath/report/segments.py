"""Errors and interval coverage within segments of the evaluation rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fitpath.features.sampling import subsample_rows
from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.columns import Column
from fitpath.inference.dates import TIME_OF_DAY_FORMAT
from fitpath.inference.encoding import RESERVED_SLOTS, compute_level_slots
from fitpath.inference.response import compute_safe_scale
from fitpath.report.evaluation_rows import find_largest, get_evaluation_split
from fitpath.report.row_tables import Columns, decode_input
from fitpath.report.timeline import find_time_column, read_times
from fitpath.selection.metrics import ROW_SCORES, Batch

if TYPE_CHECKING:
    from fitpath.experiment.result import Result

MAX_ROWS, MAX_COLUMNS = 100_000, 20
MAX_SEGMENTS = 24  # so that each hour of a day is a segment
QUANTILE_COUNT = 5
MIN_MEAN_ROWS = 5  # for each distinct number to be a segment
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

type Partition = tuple[Ints, list[str]]  # each row's index into the labels, and the labels


@dataclass(frozen=True)
class Segments:
    """The nonempty segments of one column, with one entry each in every array."""

    column: str
    labels: list[str]
    row_counts: Ints
    statistics: dict[str, Floats]  # weighted, by header in segments.csv


def compute_segments(result: Result) -> list[Segments]:
    """Return the segments of the prediction, the date, and the most important inputs, in order."""
    table, (_, split) = result.table, get_evaluation_split(result)
    rows = subsample_rows(split.rows[table.weight[split.rows] > 0], MAX_ROWS)
    values, weight = split.values[np.searchsorted(split.rows, rows)], table.weight[rows]
    importances = np.array([result.importances.get(column.name, 0) for column in table.columns])
    indices = np.argsort(-importances, kind="stable")[:MAX_COLUMNS]
    scale = 1.0 if table.classes else float(compute_safe_scale(np.abs(table.y[rows]).max()))
    inputs, blocks, start = np.empty((len(indices), len(rows))), [], 0
    for block_rows, x in table.iter_blocks(rows):
        block = slice(start, start := start + len(block_rows))
        inputs[:, block] = x[:, indices].T
        blocks.append(_score_rows(result, x, table.y[block_rows], values[block], scale))
    weighted = {name: weight * np.concatenate([b[name] for b in blocks]) for name in blocks[0]}

    columns = [(table.columns[index], x) for index, x in zip(indices, inputs, strict=True)]
    if time_column := find_time_column(result):
        others = [pair for pair in columns if pair[0].name != time_column.name]
        columns = [(time_column, read_times(result, rows)), *others]
    partitions = [_partition_predictions(result, values)]
    partitions += [pair for column, x in columns for pair in _iter_partitions(column, x)]
    segments: list[Segments] = []
    for name, (codes, labels) in partitions:
        counts = np.bincount(codes)
        present = np.flatnonzero(counts)
        if len(present) > 1 or not segments:
            totals = np.bincount(codes, weight)[present]
            means = {key: np.bincount(codes, v)[present] / totals for key, v in weighted.items()}
            if "rmse" in means:
                means["rmse"] = scale * np.sqrt(means["rmse"])
            segments.append(Segments(name, [labels[i] for i in present], counts[present], means))
    return segments


def tabulate_segments(segments: list[Segments], split_name: str) -> Columns:
    """Return the columns of segments.csv, for `segments` of the split `split_name`."""
    labels = [label for group in segments for label in group.labels]
    return {
        "column": [group.column for group in segments for _ in group.labels],
        "segment": labels,
        "split": [split_name] * len(labels),
        "rows": np.concatenate([group.row_counts for group in segments]),
    } | {
        name: np.concatenate([group.statistics[name] for group in segments])
        for name in segments[0].statistics
    }


def _score_rows(
    result: Result, x: Floats, y: Floats, values: Floats, scale: float
) -> dict[str, Floats]:
    """Return each row's term of every statistic. That of RMSE is in units of `scale`."""
    model = result.model
    if not model.classes:
        errors = np.abs(values - y)
        scores = {"actual": y, "predicted": values, "rmse": (errors / scale) ** 2, "mae": errors}
        if model.intervals is not None:
            lower, upper = model.predict_interval(values, x)
            scores |= {"coverage": 1.0 * ((lower <= y) & (y <= upper)), "width": upper - lower}
        return scores
    batch = Batch(y, np.ones(len(y)), values[None])
    scores = {name: 1.0 * ROW_SCORES[name](batch)[0] for name in ("log_loss", "brier")}
    scores["accuracy"] = 1.0 * (model.predict_class_indices(values) == y)
    if len(model.classes) > 2:
        return scores
    return {"actual": 1.0 * (y == model.positive), "predicted": values[:, model.positive]} | scores


def _partition_predictions(result: Result, values: Floats) -> tuple[str, Partition]:
    model = result.model
    if len(model.classes) > 2:
        names = tuple(map(str, model.classes))
        return "(predicted class)", _partition_levels(model.predict_class_indices(values), names)
    predictions = values[:, model.positive] if model.classes else values
    return "(prediction)", _partition_numbers(Column(""), predictions)


def _iter_partitions(column: Column, values: Floats) -> Iterator[tuple[str, Partition]]:
    has_level_ranges = column.ordered and len(column.levels) > MAX_SEGMENTS
    if column.kind in ("category", "boolean") and not has_level_ranges:
        yield column.name, _partition_levels(values, column.levels or ("false", "true"))
        return
    is_time_of_day = column.date_format == TIME_OF_DAY_FORMAT
    if not is_time_of_day:
        yield column.name, _partition_numbers(column, values)
    if column.kind == "date":
        parts = {"hour": tuple(f"{hour:02}:00" for hour in range(24)), "weekday": WEEKDAYS}
        for part in ["hour"] if is_time_of_day else parts:
            codes = compute_level_slots(values, part) - RESERVED_SLOTS
            yield f"{column.name}.{part}", _partition_levels(codes, parts[part])


def _partition_levels(values: Floats | Ints, levels: tuple[str, ...]) -> Partition:
    """`values` are indices into `levels`, -1 for an unseen level, or NaN or -2 for no value."""
    codes = np.nan_to_num(values, nan=-2).astype(np.intp)
    counts = np.bincount(codes[codes >= 0], minlength=len(levels))
    kept = np.sort(find_largest(counts.astype(float), MAX_SEGMENTS))
    indices = np.append(np.full(len(levels), len(kept)), [len(kept) + 2, len(kept) + 1])
    indices[kept] = np.arange(len(kept))
    return indices[codes], [*(levels[i] for i in kept), "(other)", "(unseen)", "(missing)"]


def _partition_numbers(column: Column, values: Floats) -> Partition:
    """Each distinct value if there are few, or else quantile ranges in which ties stay together."""
    is_missing = np.isnan(values)
    ordered = np.sort(values[~is_missing])
    starts = np.unique(ordered)
    if len(starts) > min(MAX_SEGMENTS, max(QUANTILE_COUNT, len(ordered) / MIN_MEAN_ROWS)):
        quantiles = ordered[np.arange(QUANTILE_COUNT) * len(ordered) // QUANTILE_COUNT]
        # A value that spans several quantiles, such as 0, is a segment by itself.
        tied = quantiles[1:][np.diff(quantiles) == 0]
        starts = np.union1d(quantiles, starts[np.searchsorted(starts, tied, "right") % len(starts)])
    ends = np.append(ordered[np.searchsorted(ordered, starts[1:]) - 1], ordered[-1:])
    texts = _format_limits(column, np.append(starts, ends))
    pairs = zip(texts[: len(starts)], texts[len(starts) :], strict=True)
    labels = [low if low == high else f"{low} to {high}" for low, high in pairs]
    codes = np.where(is_missing, len(starts), np.searchsorted(starts, values, "right") - 1)
    return codes, [*labels, "(missing)"]


def _format_limits(column: Column, limits: Floats) -> list[str]:
    """Return `limits` with enough digits that distinct values have distinct texts."""
    if column.kind == "date":
        return [str(text)[:16].replace("T", " ") for text in decode_input(column, limits)]
    if column.kind == "category":
        return [level or "(unseen)" for level in decode_input(column, limits)]
    numbers = limits.tolist()
    largest = max(map(abs, numbers), default=0)
    for digits in range(len(f"{largest:.0f}") if 1000 <= largest < 1e15 else 3, 18):
        texts = [f"{number:.{digits}g}".replace("-", "\N{MINUS SIGN}") for number in numbers]
        if len(set(texts)) == len(set(numbers)):
            break
    return texts
