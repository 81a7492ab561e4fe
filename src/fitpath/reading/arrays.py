"""Building a Table from the arrays and frames that estimators are given. No column is left out."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from fitpath.inference.arrays import Floats
from fitpath.inference.cells import convert_to_pandas
from fitpath.inference.columns import Column, Label
from fitpath.inference.errors import InputError
from fitpath.inference.parse import parse_frame
from fitpath.reading.accumulator import ColumnAccumulator, parse_column
from fitpath.reading.blocks import ReadOptions, Source
from fitpath.reading.classes import (
    build_text_target_error,
    check_classes,
    choose_positive_class,
    is_two_valued,
)
from fitpath.reading.date_formats import center_century
from fitpath.reading.infer import check_declared_category, check_units, infer_columns
from fitpath.reading.levels import build_level_map
from fitpath.reading.profiles import TableProfile
from fitpath.reading.table import Table
from fitpath.reading.typed_sources import open_frame

_CASE_ADVICE = "Use one spelling, or convert the column to a pandas categorical to keep them apart."


def build_table_from_frame(
    x: NDArray[Any] | pd.DataFrame,
    y: ArrayLike,
    weight: ArrayLike | None = None,
    task: str = "auto",
) -> Table:
    """Build a table from `x` (rows, columns), and `y` and `weight`, both of shape (rows,)."""
    x = convert_to_pandas(x)
    columns, matrix = _convert_frame(x) if isinstance(x, pd.DataFrame) else _convert_array(x)
    name = getattr(y, "name", None)
    name = "y" if name in (None, "") else str(name)
    target = np.asarray(y)
    weights = np.ones(len(matrix)) if weight is None else np.asarray(weight, float)
    if not len(matrix) or not target.shape == weights.shape == (len(matrix),):
        raise InputError(
            f"X has {len(matrix)} rows, and needs at least one, with one target and one weight "
            f"each; their shapes are {target.shape} and {weights.shape}."
        )
    if not (weights.min() >= 0 and 0 < weights.max() < np.inf):
        raise InputError("Weights must be finite, 0 or more, and not all zero.")
    values, classes = _encode_target(name, target, task)
    positive = choose_positive_class(classes, values)
    return Table(columns, matrix, values, weights, name, classes, positive)


def _convert_array(x: ArrayLike) -> tuple[tuple[Column, ...], Floats]:
    array = np.asarray(x)
    if array.ndim != 2:
        raise InputError(f"X must have rows and columns, but its shape is {array.shape}.")
    names = [f"x{j}" for j in range(array.shape[1])]
    if array.dtype.kind not in "fiub":
        return _convert_frame(pd.DataFrame(array, columns=names).infer_objects())
    matrix = array.astype(float, copy=False)
    if np.ma.is_masked(x):
        matrix = np.where(np.ma.getmaskarray(x), np.nan, matrix)
    with np.errstate(all="ignore"):  # a finite sum rules out infinity, and needs no memory
        may_have_infinity = not np.isfinite(matrix.sum())
    if may_have_infinity and (is_infinite := np.isinf(matrix)).any():
        row, j = np.argwhere(is_infinite)[0]
        raise InputError(f"Row {row + 1}, column '{names[j]}' is infinity. Use NaN for missing.")
    return tuple(map(Column, names)), matrix


def _convert_frame(frame: pd.DataFrame) -> tuple[tuple[Column, ...], Floats]:
    columns = [Column(str(name)) for name in frame.columns]
    if non_numeric := [j for j, dtype in enumerate(frame.dtypes) if dtype.kind not in "fiu"]:
        source = open_frame(frame.iloc[:, non_numeric], ReadOptions())
        profile = TableProfile(source, ReadOptions(), (), sampled=range(len(non_numeric)))
        profile.complete()
        initial = {
            index: replace(columns[j], kind="category" if index in source.categorical else "number")
            for index, j in enumerate(non_numeric)
        }
        for index, column in infer_columns(profile, initial, source.categorical).items():
            if index in source.categorical and index not in source.level_orders:
                advice = "Convert the column to numbers, or give all its levels a prefix."
                check_declared_category(profile, index, advice)
            elif column.kind == "number":
                check_units(profile, index)
            columns[non_numeric[index]] = _complete_column(source, index, column)
    return tuple(columns), parse_frame(frame, columns)


def _complete_column(source: Source, index: int, column: Column) -> Column:
    """Add to `column` what its values determine: its levels, or the century of its dates."""
    if column.kind not in ("category", "date"):
        return column
    accumulator = ColumnAccumulator(column)
    for block in source.iter_blocks():
        if column.kind == "category":
            values = accumulator.encode_levels(block, index, np.ones(len(block), bool))
        else:
            values = parse_column(source, block, index, column)
        accumulator.update(values[~np.isinf(values)])
    if column.kind == "date":
        return center_century(column, accumulator.low, accumulator.high)
    if index not in source.categorical:
        return build_level_map(accumulator, True, "auto", case_advice=_CASE_ADVICE).column
    return build_level_map(accumulator, True, order=source.level_orders.get(index)).column


def _encode_target(name: str, y: NDArray[Any], task: str) -> tuple[Floats, tuple[Label, ...]]:
    if y.dtype == object:
        y = pd.Series(y).infer_objects().to_numpy()
    is_invalid = ~np.isfinite(y) if y.dtype.kind == "f" else pd.isna(y)
    if is_invalid.any():
        raise InputError(
            f"The target '{name}' is NaN or infinity in row {is_invalid.argmax() + 1}."
        )
    is_numeric = y.dtype.kind in "fiu"
    if task == "regression" or (task == "auto" and is_numeric and not is_two_valued(y)):
        if not is_numeric and y.dtype != bool:
            raise build_text_target_error(name, str(y[0]))
        return y.astype(float, copy=False), ()
    try:
        codes, labels = pd.factorize(y, sort=True)
    except TypeError:
        raise InputError(f"The classes of '{name}' are of types that cannot be sorted.") from None
    classes = tuple(labels.tolist())
    check_classes(name, classes)
    return codes.astype(float), classes
