"""The column that dates a table's rows."""

from typing import TYPE_CHECKING

import numpy as np

from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.columns import Column

if TYPE_CHECKING:
    from fitpath.experiment.result import Result


def find_time_column(result: Result) -> Column | None:
    """Return validation.column if it holds times, or else the first input that holds dates."""
    table = result.table
    if _has_time_key(result):
        column = table.vector_columns["validation.column"]
        return column if column.kind == "date" else Column(column.name)
    return table.columns[table.date_indices[0]] if table.date_indices else None


def read_times(result: Result, rows: Ints) -> Floats:
    """Return the values of `find_time_column` for the ascending `rows`: days, if it is a date."""
    table = result.table
    if _has_time_key(result) and table.key is not None:
        return table.key[rows]
    index = table.date_indices[0]
    return np.concatenate([x[:, index].copy() for _, x in table.iter_blocks(rows)])


def _has_time_key(result: Result) -> bool:
    has_column = "validation.column" in result.table.vector_columns
    return has_column and result.settings.validation.name == "time"
