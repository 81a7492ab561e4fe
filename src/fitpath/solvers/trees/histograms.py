"""Sums of the rows by node and value, for columns with few distinct values.

They give the same splits as a scan of the sorted rows, but read the rows in memory order, and need
no partition by node. They serve regression and two classes.
"""

from typing import Any, NamedTuple

import numpy as np

from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.compiled import compiled
from fitpath.solvers.trees.presorted import PresortedColumns

BLOCK_ROWS = 512
MIN_ROWS_PER_BIN = 16
MAX_BIN_COUNT = 1 << 16  # of all columns
MAX_SPARSE_FRACTION = 0.5  # of the rows that differ from the mode; below it only those are read


class ColumnBins(NamedTuple):
    """A binned column has a bin for each value of its two segments, in order, then its mode's."""

    codes: Ints  # (columns, rows): each row's bin; undefined in a column without bins
    edges: Ints  # (columns, 3): where each segment's bins start, and the mode's bin; or all -1
    values: Floats  # (bins,)


def bin_columns(x: Floats, presorted: PresortedColumns, is_enabled: bool) -> ColumnBins:
    """Bin the columns of `x` that have few values, if `is_enabled`."""
    edges = np.full((len(presorted.bounds) // 2, 3), -1)
    codes = np.empty(x.shape[::-1] if is_enabled else (0, 0), np.uint16)
    values, bin_count = [np.empty(0)], 0
    for column in range(len(codes)):
        (start, middle), (_, stop) = presorted.bounds[2 * column : 2 * column + 2]
        rows = presorted.rows[start:stop]
        sorted_values = x[rows, column]
        is_first = np.append(True, sorted_values[1:] != sorted_values[:-1])[: len(rows)]
        count = int(is_first.sum())
        if count * MIN_ROWS_PER_BIN < len(rows) and bin_count + count < MAX_BIN_COUNT:
            edges[column] = bin_count + np.array([0, is_first[: middle - start].sum(), count])
            codes[column] = bin_count + count
            codes[column, rows] = is_first.cumsum() + (bin_count - 1)
            values.append(np.append(sorted_values[is_first], np.nan))
            bin_count += count + 1
    return ColumnBins(codes, edges, np.concatenate(values))


@compiled()
def fill_histograms(
    codes: Ints,
    edges: Ints,
    sorted_rows: Ints,
    bounds: Ints,
    columns: Ints,
    samples: Floats,
    row_nodes: Ints,
    nodes: Any,
    first: int,
    histograms: Floats,
) -> None:
    """Sum weights and weighted residuals into `histograms` (nodes from `first`, bins, 2).

    Of a mode's bin, only whether its weight is positive is defined.
    """
    sums, bin_count = histograms.reshape(-1), histograms.shape[1]
    dense_columns, dense_count = np.empty_like(columns), 0
    for column in columns:
        if edges[column, 0] < 0:
            continue
        mode = edges[column, 2]
        for node in range(len(histograms)):
            for code in range(edges[column, 0], mode + 1):
                histograms[node, code, 0] = histograms[node, code, 1] = 0.0
        rows = sorted_rows[bounds[2 * column, 0] : bounds[2 * column + 1, 1]]
        if len(rows) > MAX_SPARSE_FRACTION * len(samples):
            dense_columns[dense_count], dense_count = column, dense_count + 1
            continue
        for node in range(len(histograms)):
            histograms[node, mode, 0] = nodes[first + node]["count"]
        for row in rows:
            if row_nodes[row] >= first:
                index, code = np.uint32(row_nodes[row] - first), codes[column, row]
                residual = samples[row, 1] - nodes[row_nodes[row]]["mean"]
                histograms[index, code, 0] += samples[row, 0]
                histograms[index, code, 1] += samples[row, 0] * residual
                histograms[index, mode, 0] -= 1
    offsets, targets = np.empty(BLOCK_ROWS, np.uint64), np.empty(BLOCK_ROWS, np.uint64)
    weights, residuals = np.empty(BLOCK_ROWS), np.empty(BLOCK_ROWS)
    for start in range(0, len(samples) if dense_count else 0, BLOCK_ROWS):
        block, block_nodes = samples[start : start + BLOCK_ROWS], row_nodes[start:]
        for row in range(len(block)):
            node = block_nodes[row]
            offsets[row] = 2 * bin_count * max(node - first, 0)
            weights[row] = block[row, 0] if node >= first else 0.0  # a leaf's rows add nothing
            residuals[row] = weights[row] * (block[row, 1] - nodes[node]["mean"])
        for column in dense_columns[:dense_count]:
            block_codes = codes[column, start:]
            for row in range(len(block)):
                targets[row] = offsets[row] + np.uint64(2 * block_codes[row])
            for row in range(len(block)):
                target, weight, residual = targets[row], weights[row], residuals[row]
                following = target + np.uint64(1)
                weight, residual = sums[target] + weight, sums[following] + residual
                sums[target], sums[following] = weight, residual
