"""A tree's nodes in level order: assigning rows to them, and computing their statistics.

`samples` is (rows, 2): weight and y. `row_nodes` holds each row's node. `proportions` is
(nodes, classes), with no columns for regression, and `values` is (nodes, 1).
"""

import numpy as np

from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.compiled import compiled
from fitpath.solvers.trees.splits import Records

NODE_DTYPE = np.dtype(
    [
        ("weight", "f8"),
        ("mean", "f8"),
        ("any_target", "f8"),
        ("impurity", "f8"),  # 0 where the node is not to be split
        ("gain", "f8"),  # of its split, times its weight
        ("threshold", "f8"),
        ("next_value", "f8"),  # the first value past the split, along its segment
        ("sign", "f8"),  # -1 if that segment descends
        ("column", "u4"),
        ("child", "u4"),  # the left one, followed by the right one; for a leaf, its own index
        ("count", "u4"),
        ("start", "u4"),  # of its range, when rows are grouped by node
    ]
)
MIN_IMPURITY = 1e-15  # a Gini impurity that rounding error alone can produce


@compiled()
def initialize_root(
    weights: Floats,
    samples: Floats,
    row_nodes: Ints,
    nodes: Records,
    proportions: Floats,
    values: Floats,
) -> None:
    """Put all rows in the root."""
    for row in range(len(weights)):
        samples[row, 0] = weights[row]
    for row in range(len(weights)):
        row_nodes[row] = 0
    nodes[0]["start"], nodes[0]["count"], nodes[0]["mean"] = 0, len(weights), 0.0
    first = int(np.int64(0))  # a literal would have `_initialize_leaves` compiled a second time
    _initialize_leaves(samples, row_nodes, nodes, first, first + 1, proportions, values)


@compiled()
def apply_splits(
    x: Floats,
    samples: Floats,
    sorted_rows: Ints,
    bounds: Ints,
    row_nodes: Ints,
    nodes: Records,
    first: int,
    last: int,
    splits: Records,
    proportions: Floats,
    values: Floats,
) -> int:
    """Split nodes first:last by the best of the tasks' `splits`; return the new node count."""
    end, last_column = last, np.uint32(x.shape[1] - 1)
    for index in range(first, last):
        node, best = nodes[index], splits[0, index - first]
        for task in range(1, len(splits)):
            if splits[task, index - first]["gain"] > best["min_gain"]:
                best = splits[task, index - first]
        if best["gain"] > -np.inf:
            node["gain"] = best["gain"] * node["weight"] if best["gain"] > 0 else 0.0
            node["column"], node["sign"] = best["segment"] >> 1, 1.0 - 2.0 * (best["segment"] & 1)
            node["threshold"], node["child"] = node["sign"] * best["boundary"], end
            nodes[end + 1]["count"] = 0
            end += 2
    for row in range(len(x)):
        node = nodes[row_nodes[row]]
        if node["child"] >= last:
            signed_value = node["sign"] * x[row, min(node["column"], last_column)]
            is_past = signed_value > node["threshold"]
            candidate = signed_value if is_past else np.inf
            if candidate < node["next_value"]:
                node["next_value"] = candidate
            goes_right = is_past == (node["sign"] > 0)
            row_nodes[row] = node["child"] + goes_right
            nodes[node["child"] + 1]["count"] += goes_right
    for index in range(first, last):
        node = nodes[index]
        if node["child"] >= last:
            low, high = node["threshold"], node["next_value"]
            if high == np.inf:  # a column of ones, so the indicator's own rows are still to move
                low, high, segment = 0.0, 1.0, 2 * node["column"]
                for row in sorted_rows[bounds[segment, 0] : bounds[segment, 1]]:
                    if row_nodes[row] == node["child"]:
                        row_nodes[row] += 1
                        nodes[node["child"] + 1]["count"] += 1
            elif node["sign"] < 0:
                low, high = -high, -low
            middle = low / 2 + high / 2  # between adjacent floats this may round to the higher
            node["threshold"] = middle if low <= middle < high else low
            lower, upper = nodes[node["child"]], nodes[node["child"] + 1]
            lower["start"], lower["count"] = node["start"], node["count"] - upper["count"]
            upper["start"] = lower["start"] + lower["count"]
            lower["mean"] = upper["mean"] = node["mean"]
    _initialize_leaves(samples, row_nodes, nodes, last, end, proportions, values)
    return end


@compiled()
def _initialize_leaves(
    samples: Floats,
    row_nodes: Ints,
    nodes: Records,
    first: int,
    last: int,
    proportions: Floats,
    values: Floats,
) -> None:
    """Make nodes first:last leaves, whose `values` are their mean or their majority class."""
    for index in range(first, last):
        node = nodes[index]
        node["threshold"] = node["next_value"] = np.inf
        node["column"], node["child"], node["gain"] = 0, index, 0.0
    if proportions.shape[1]:
        _compute_class_statistics(samples, row_nodes, nodes, first, last, proportions, values)
    else:
        _compute_regression_statistics(samples, row_nodes, nodes, first, last, values)


@compiled(inline="always")
def _compute_class_statistics(
    samples: Floats,
    row_nodes: Ints,
    nodes: Records,
    first: int,
    last: int,
    proportions: Floats,
    values: Floats,
) -> None:
    class_count = proportions.shape[1]
    for index in range(first, last):
        for label in range(class_count):
            proportions[index, label] = 0.0
    for row in range(len(samples)):
        if row_nodes[row] >= first:
            proportions[row_nodes[row], np.uint32(samples[row, 1])] += samples[row, 0]
    for index in range(first, last):
        node, largest = nodes[index], 0.0
        node["weight"] = node["mean"] = node["impurity"] = 0.0
        for label in range(class_count):
            node["weight"] += proportions[index, label]
        for label in range(class_count):
            proportion = proportions[index, label] = proportions[index, label] / node["weight"]
            node["mean"] += proportion * label
            node["impurity"] += proportion * (1 - proportion)
            if proportion > largest + 1e-12:  # the first class wins a tie within rounding error
                largest, values[index, 0] = proportion, label
        if node["impurity"] < MIN_IMPURITY:
            node["impurity"] = 0.0


@compiled(inline="always")
def _compute_regression_statistics(
    samples: Floats, row_nodes: Ints, nodes: Records, first: int, last: int, values: Floats
) -> None:
    """Sum the residuals about each node's `mean`, initially its parent's, and correct it.

    An initial mean that is many standard deviations off loses precision, and needs a second pass.
    """
    for _ in range(2):
        for index in range(first, last):
            nodes[index]["weight"] = nodes[index]["impurity"] = values[index, 0] = 0.0
        for row in range(len(samples)):
            if row_nodes[row] >= first:
                node, weight = nodes[row_nodes[row]], samples[row, 0]
                residual = samples[row, 1] - node["mean"]
                node["weight"] += weight
                node["any_target"] = samples[row, 1]
                node["impurity"] += weight * residual * residual
                values[row_nodes[row], 0] += weight * residual
        is_accurate = True
        for index in range(first, last):
            node = nodes[index]
            shift = values[index, 0] / node["weight"]
            variance = node["impurity"] / node["weight"] - shift * shift
            mean = node["mean"] + shift
            if variance <= 1e-9 * shift * shift:  # equal targets, which must be fitted exactly
                variance = 0.0
                if abs(node["any_target"] - mean) <= 1e-6 * abs(shift):
                    mean = node["any_target"]
            node["mean"], node["impurity"], values[index, 0] = mean, variance, mean
            is_accurate &= 100 * variance >= shift * shift
        if is_accurate:
            break
