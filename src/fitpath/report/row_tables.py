"""Tables with one line for each data row, or for the rows with the largest errors or weights."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from fitpath.features.encoding import format_level
from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.columns import Column
from fitpath.inference.dates import TIME_OF_DAY_FORMAT
from fitpath.inference.encoding import RESERVED_SLOTS
from fitpath.reading.table import BLOCK_CELLS, MAX_BLOCK_ROWS, Table
from fitpath.reading.write import CodedColumn
from fitpath.report.evaluation_rows import find_largest
from fitpath.report.text import find_unused_name
from fitpath.report.timeline import find_time_column, read_times

if TYPE_CHECKING:
    from fitpath.experiment.effects import ColumnEffect
    from fitpath.experiment.result import Predictions, Result
    from fitpath.trainers.result import BoostingHistory

type Columns = dict[str, Any]  # sequences of equal length, by header

MAX_ROWS = 25
SECONDS_PER_DAY = 86_400


def iter_prediction_blocks(result: Result) -> Iterator[Columns]:
    """Yield the columns of predictions.csv for `result`, in blocks of consecutive rows."""
    table, model = result.table, result.model
    block_rows = min(MAX_BLOCK_ROWS, BLOCK_CELLS // (8 + len(table.classes)))
    for start in range(0, len(table), block_rows):
        rows = np.arange(start, min(start + block_rows, len(table)))
        out_of_fold = np.full((len(rows), *result.train.values.shape[1:]), np.nan)
        validated = _copy_block(result.out_of_fold, out_of_fold, start)
        # The final model is not fitted to holdout rows, so their out-of-fold values are its own.
        values, split_codes = out_of_fold.copy(), np.full(len(rows), 3)
        split_codes[validated] = 0
        split_codes[_copy_block(result.train, values, start)] = 1
        split_codes[_copy_block(result.test, values, start)] = 2
        columns = {
            "row": _get_row_numbers(table, rows),
            "split": CodedColumn(["validation", "train", "test", "unused"], split_codes),
            "actual": _decode_target(table, table.y[rows]),
            "prediction": _decode_predictions(result, values),
        }
        if len(result.out_of_fold.rows):
            columns["out_of_fold"] = _decode_predictions(result, out_of_fold)
        if table.classes:
            columns |= _split_by_class("probability", table, values)
            if len(result.out_of_fold.rows):
                columns |= _split_by_class("out_of_fold_probability", table, out_of_fold)
        elif model.intervals is not None:
            columns["lower"], columns["upper"] = model.predict_interval(
                values, table.take_rows(rows)
            )
        if time_column := find_time_column(result):
            times, indices = np.unique(read_times(result, rows), return_inverse=True)
            texts = np.asarray(decode_input(time_column, times))
            columns[find_unused_name(time_column.name, columns)] = texts[indices]
        yield columns


def build_worst_rows(result: Result) -> Columns:
    """Return the held-out rows with the largest errors, or training rows if none is held out."""
    table = result.table
    held_out = {"validation": result.out_of_fold, "test": result.test}
    splits = {name: split for name, split in held_out.items() if len(split.rows)}
    candidates = []
    for name, split in (splits or {"train": result.train}).items():
        for rows, values in split.iter_blocks():
            if table.classes:
                errors = 1 - values[np.arange(len(rows)), table.y[rows].astype(np.intp)]
            else:
                errors = table.y[rows] - values
            top = find_largest(abs(errors), MAX_ROWS)
            candidates.append((rows[top], np.full(len(top), name), values[top], errors[top]))
    rows, names, values, errors = map(np.concatenate, zip(*candidates, strict=True))
    top = find_largest(abs(errors), MAX_ROWS)
    columns = {"split": names[top], "prediction": _decode_predictions(result, values[top])}
    if table.classes:
        columns["probability_of_actual"] = 1 - errors[top]
    else:
        columns["residual"] = errors[top]
    return _join_inputs(table, rows[top], columns)


def build_heaviest_rows(result: Result, rounds: BoostingHistory) -> Columns:
    """Return the training rows whose weights grew most over `rounds`: likely label errors."""
    final, initial = rounds.final_weights, rounds.first_weights[0]
    growth = np.divide(final, initial, out=np.zeros_like(final), where=initial > 0)
    top = find_largest(growth, MAX_ROWS)
    columns = {
        "prediction": _decode_predictions(result, result.train.values[top]),
        "weight": final[top],
        "times_first_weight": growth[top],
    }
    return _join_inputs(result.table, result.train.rows[top], columns)


def decode_effect_values(column: Column, effect: ColumnEffect) -> list[str]:
    """Return the values of `effect` as text in the units of `column`; a missing one is empty."""
    if effect.part:
        slots = effect.values.astype(int) + RESERVED_SLOTS
        return [format_level(column, effect.part, slot) for slot in slots]
    cells = decode_input(column, effect.values)
    if column.kind == "category":  # only a file that a saved model is scored on has such a level
        cells = ["(unseen)" if cell is None else cell for cell in cells]
    suffix = ".0" if column.kind == "number" else ""
    pairs = zip(cells, np.isnan(effect.values), strict=True)
    return ["" if is_missing else str(cell).removesuffix(suffix) for cell, is_missing in pairs]


def _split_by_class(prefix: str, table: Table, probabilities: Floats) -> Columns:
    return {f"{prefix}_{c}": p for c, p in zip(table.classes, probabilities.T, strict=True)}


def _copy_block(source: Predictions, block: Floats, start: int) -> Ints:
    """Copy `source` into `block`, which begins at row `start`; return the indices written."""
    bounds = np.array([start, start + len(block)], source.rows.dtype)
    first, last = np.searchsorted(source.rows, bounds)
    indices: Ints = source.rows[first:last] - start
    if len(indices):
        block[indices] = source.values[first:last]
    return indices


def _get_row_numbers(table: Table, rows: Ints) -> Ints:
    return rows + 1 if table.source_rows is None else table.source_rows[rows]


def _decode_target(table: Table, y: Floats | Ints) -> Any:
    if not table.classes:
        return y
    labels = [*table.classes, None]  # for the index -1
    return CodedColumn(labels, y.astype(np.intp) % len(labels))


def _decode_predictions(result: Result, values: Floats) -> Any:
    if not result.table.classes:
        return values
    class_indices = result.model.predict_class_indices(np.nan_to_num(values))
    return _decode_target(result.table, np.where(np.isnan(values[:, 0]), -1, class_indices))


def _join_inputs(table: Table, rows: Ints, outputs: Columns) -> Columns:
    columns = {"row": _get_row_numbers(table, rows), "actual": _decode_target(table, table.y[rows])}
    columns |= outputs
    # One slice for each row, because an index array scans the whole of a table on disk.
    inputs = np.concatenate([table.x[row : row + 1] for row in rows])
    for column, values in zip(table.columns, inputs.T, strict=True):
        columns[find_unused_name(column.name, columns)] = decode_input(column, values)
    return columns


def decode_input(column: Column, values: Floats) -> Any:
    """Convert the encoded `values` of `column` back to numbers, dates, levels or booleans."""
    if column.kind == "number":
        return values
    if column.kind == "date":
        unit: Any = "s" if (values % 1 > 0).any() else "D"
        times = (values * SECONDS_PER_DAY).round().astype("datetime64[s]")
        texts = np.where(np.isnan(values), "", np.datetime_as_string(times, unit))
        return [text[11:] for text in texts] if column.date_format == TIME_OF_DAY_FORMAT else texts
    levels = column.levels if column.kind == "category" else (False, True)
    return [levels[int(value)] if value >= 0 else None for value in values]
