"""Columns sorted once, for all the trees of an ensemble.

A column's mode is omitted. The rows below it form a segment in ascending order, and those above it
a segment in descending order. Every split then separates a prefix of one segment from the other
rows, and an indicator or a column of mostly zeros costs little.

Each indicator of a sparse matrix has one segment, the rows in which it is 1. In `x` the indicators
share one last column of ones.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.compiled import compiled
from fitpath.inference.threads import run_parallel

MIN_CELLS_PER_TASK = 500_000  # less work than this takes less time than waking a thread
MAX_TASKS = 32


class PresortedColumns(NamedTuple):
    """Segments 2j and 2j + 1 are column j's ascending and descending ones."""

    rows: Ints
    bounds: Ints  # (segments, 2): where each starts and stops in `rows`


def partition_tasks(cell_count: int, item_count: int) -> list[slice]:
    """Split `item_count` items into parallel tasks, independently of the thread count."""
    count = max(1, min(cell_count // MIN_CELLS_PER_TASK, item_count, MAX_TASKS))
    return [slice(*ends) for ends in pairwise(item_count * k // count for k in range(count + 1))]


def presort_columns(x: Floats, weight: Floats) -> PresortedColumns:
    """Sort each column of `x` (rows, columns); `weight` (rows,) determines its mode."""
    row_count, column_count = x.shape
    rows = np.empty((column_count, row_count), np.uint32)
    bounds = np.empty((column_count, 2, 2), np.int64)
    tasks = partition_tasks(
        8 * x.size, column_count
    )  # sorting a cell takes several times as long as scanning it

    def sort_columns(task: int) -> None:
        for column in range(column_count)[tasks[task]]:
            values = x[:, column].copy()
            order = np.argsort(values)
            start, stop = _find_mode(values, order, weight)
            end = start + row_count - stop
            rows[column, :start] = order[:start]
            rows[column, start:end] = order[stop:][::-1]
            offset = column * row_count
            bounds[column] = (offset, offset + start), (offset + start, offset + end)

    run_parallel(sort_columns, len(tasks))
    return PresortedColumns(rows.ravel(), bounds.reshape(-1, 2))


def append_indicators(presorted: PresortedColumns, indicators: Any) -> PresortedColumns:
    """Append the segments of the sparse matrix `indicators`."""
    by_column = indicators.tocsc()
    edges = by_column.indptr.astype(np.int64) + len(presorted.rows)
    bounds = np.column_stack([edges[:-1], edges[1:], edges[1:], edges[1:]]).reshape(-1, 2)
    rows = np.concatenate([presorted.rows, by_column.indices.astype(np.uint32)])
    return PresortedColumns(rows, np.concatenate([presorted.bounds, bounds]))


@compiled()
def _find_mode(values: Floats, order: Ints, weight: Floats) -> tuple[int, int]:
    """Return the mode's range in `order`: by weight, so that repeated rows break ties equally."""
    best, best_weight, start, total = (0, 0), 0.0, 0, 0.0
    for index in range(len(order)):
        total += weight[order[index]]
        if index + 1 == len(order) or values[order[index + 1]] != values[order[index]]:
            if total >= best_weight * (1 - 1e-9):
                best, best_weight = (start, index + 1), total
            start, total = index + 1, 0.0
    return best
