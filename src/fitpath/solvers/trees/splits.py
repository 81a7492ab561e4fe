"""The best exact split of every node of one level of a tree.

A split's gain is the decrease in variance, or in Gini impurity (the class indicators' variance).
With S the weighted sum of (target - the node's mean) on one side, it is |S|^2 / (left weight *
right weight). Two classes need only one indicator, and so share regression's scan.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.compiled import compiled

Records = NDArray[Any]
SPLIT_DTYPE = np.dtype([("gain", "f8"), ("min_gain", "f8"), ("boundary", "f8"), ("segment", "i8")])
ROUNDING_ERROR = 1e-13  # relative, in a sum
TIE_TOLERANCE = 1e-10  # gains within this fraction of the impurity tie, and the first is kept


@compiled()
def find_best_splits(
    x: Floats,
    samples: Floats,
    sorted_rows: Ints,
    bounds: Ints,
    columns: Ints,
    row_nodes: Ints,
    nodes: Records,
    first: int,
    last: int,
    proportions: Floats,
    bin_edges: Ints,
    bin_values: Floats,
    histograms: Floats,
    splits: Records,
    scratch: Ints,
    left_totals: Floats,
) -> None:
    """Fill `splits` for nodes first:last, trying `columns` in order. `samples` is (weight, y).

    Binned columns are read from `histograms`, unless that is empty.
    """
    cursors = scratch[len(x) :]
    for node in range(first, last):
        splits[node - first]["gain"] = splits[node - first]["min_gain"] = -np.inf
    for position in range(2 * len(columns)):
        segment = 2 * columns[position // 2] + position % 2
        rows = sorted_rows[bounds[segment, 0] : bounds[segment, 1]]
        if len(rows) == 0:
            continue
        edges = bin_edges[segment >> 1]
        if len(histograms) and edges[0] >= 0:
            for node in range(first, last):
                if nodes[node]["impurity"] != 0:
                    histogram, split = histograms[node - first], splits[node - first]
                    _scan_bins(histogram, edges, bin_values, segment, nodes[node], split)
            continue
        if first > 0:  # partition the segment by node, keeping its order
            for node in range(last):
                cursors[node] = nodes[node]["start"]
            for index in range(len(rows)):
                row = rows[index]
                cursor = cursors[row_nodes[row]]
                scratch[cursor] = row
                cursors[row_nodes[row]] = cursor + 1
        for node in range(first, last):
            if first > 0:
                rows = scratch[nodes[node]["start"] : cursors[node]]
            if len(rows) == 0 or nodes[node]["impurity"] == 0:
                continue
            if len(left_totals) > 2:
                _scan_classes(
                    x,
                    samples,
                    rows,
                    segment,
                    nodes[node],
                    splits[node - first],
                    proportions[node],
                    left_totals,
                )
            else:
                _scan_regression(x, samples, rows, segment, nodes[node], splits[node - first])


@compiled(inline="always")
def _scan_regression(
    x: Floats, samples: Floats, rows: Ints, segment: int, node: Any, split: Any
) -> None:
    total, mean, min_gain = node["weight"], node["mean"], split["min_gain"]
    padded_total = total * (1 + ROUNDING_ERROR)
    weight, residual_sum, resume_index = 0.0, 0.0, 0
    for index in range(len(rows)):
        row = rows[index]
        weight += samples[row, 0]
        residual_sum += samples[row, 0] * (samples[row, 1] - mean)
        square, product = residual_sum * residual_sum, weight * abs(padded_total - weight)
        if square > min_gain * product and index >= resume_index:
            min_gain, resume_index = _record_split(
                x, rows, index, segment, node, split, square / product
            )


@compiled(inline="always")
def _scan_bins(
    histogram: Floats, edges: Ints, values: Floats, segment: int, node: Any, split: Any
) -> None:
    """`_scan_regression` for the rows of each value at once."""
    remaining_count = 0  # of the node's values
    for code in range(edges[0], edges[2] + 1):
        remaining_count += histogram[code, 0] > 0
    padded_total, weight, residual_sum = node["weight"] * (1 + ROUNDING_ERROR), 0.0, 0.0
    for code in range(edges[segment & 1], edges[(segment & 1) + 1]):
        if histogram[code, 0] > 0:
            weight += histogram[code, 0]
            residual_sum += histogram[code, 1]
            remaining_count -= 1
            square, product = residual_sum * residual_sum, weight * abs(padded_total - weight)
            if square > split["min_gain"] * product and remaining_count:
                _store_split(node, split, square / product, values[code], segment)


@compiled(inline="always")
def _scan_classes(
    x: Floats,
    samples: Floats,
    rows: Ints,
    segment: int,
    node: Any,
    split: Any,
    proportions: Floats,
    left_totals: Floats,
) -> None:
    """|S|^2 = |left - weight * proportions|^2, which is updated at a constant cost a row."""
    total, min_gain, purity = (
        node["weight"],
        split["min_gain"],
        1 - node["impurity"] - ROUNDING_ERROR,
    )
    padded_total = total * (1 + ROUNDING_ERROR)
    for index in range(len(left_totals)):
        left_totals[index] = 0.0
    weight, squares, overlap, resume_index = 0.0, 0.0, 0.0, 0
    for index in range(len(rows)):
        row = rows[index]
        row_weight, label = samples[row, 0], np.uint32(samples[row, 1])
        weight += row_weight
        squares += row_weight * (2 * left_totals[label] + row_weight)
        overlap += row_weight * proportions[label]
        left_totals[label] += row_weight
        square = squares + weight * (weight * purity - 2 * overlap)
        product = weight * abs(padded_total - weight)
        if square > min_gain * product and index >= resume_index:
            min_gain, resume_index = _record_split(
                x, rows, index, segment, node, split, square / product
            )


@compiled(inline="always")
def _record_split(
    x: Floats, rows: Ints, index: int, segment: int, node: Any, split: Any, gain: float
) -> tuple[float, int]:
    """Record a new best gain, unless the next row has the same value or one side would be empty.

    New best gains are rare, so the scans need not read the values. Returns the gain to exceed, and
    an index before which the value is constant.
    """
    column = min(segment >> 1, x.shape[1] - 1)
    boundary, last_equal, stride = x[rows[index], column], index, 1
    while last_equal + stride < len(rows) and x[rows[last_equal + stride], column] == boundary:
        last_equal, stride = last_equal + stride, 2 * stride
    if last_equal == index and index + 1 < node["count"]:
        _store_split(node, split, gain, boundary, segment)
    return split["min_gain"], last_equal


@compiled(inline="always")
def _store_split(node: Any, split: Any, gain: float, boundary: float, segment: int) -> None:
    split["gain"], split["boundary"], split["segment"] = gain, boundary, segment
    split["min_gain"] = gain + TIE_TOLERANCE * node["impurity"]
