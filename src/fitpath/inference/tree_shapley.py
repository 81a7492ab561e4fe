"""Path-dependent TreeSHAP (Lundberg et al., 2020), evaluated by quadrature for blocks of rows.

A leaf's value is multiplied by one factor for each column on its path: the fraction of the row that
passes that column's splits if the column is present, and else the fraction of the training rows.
The Shapley values of such a product are integrals of polynomials along the straight path from
absent to present, for which Gauss-Legendre quadrature is exact.
"""

from typing import NamedTuple

import numpy as np

from .arrays import Floats, Ints
from .compiled import compiled
from .forest import WORD_BITS, Trees

BLOCK_ROWS = 128
MIN_COVER = 1e-9  # keeps every factor positive


class Edges(NamedTuple):
    """For each node, the edge from its parent. Nodes are counted from their tree's root."""

    parents: Ints
    columns: Ints  # that the parent splits
    previous: Ints  # the nearest ancestor whose edge has the same column, or else the root
    fractions: Floats  # of the training rows, that pass this and the `previous` edges
    coverages: Floats  # the fraction of the training rows that reach the node
    depths: Ints


class TreeAttribution:
    """Divides the outputs of `trees` among columns; `sources` gives each feature's column."""

    def __init__(self, trees: Trees, sources: Ints, column_count: int, output_count: int) -> None:
        self.trees, self.shape = trees, (output_count, column_count)
        self.edges = edges = Edges(*_describe_edges(trees, sources))
        leaf_values = np.where(trees.features < 0, trees.values * edges.coverages, 0)
        node_outputs = np.repeat(trees.outputs, trees.node_counts)
        self.base = np.bincount(node_outputs, leaf_values, output_count)
        # rules[n - 1] holds the n nodes and weights of the quadrature on [0, 1].
        max_count = edges.depths.max(initial=0) // 2 + 1
        self.rules = np.zeros((max_count, 2, max_count))
        for count in range(1, max_count + 1):
            nodes, weights = np.polynomial.legendre.leggauss(count)
            self.rules[count - 1, :, :count] = (nodes + 1) / 2, weights / 2

    def compute_effects(self, features: Floats) -> Floats:
        """Map (rows, features) to (columns, rows, outputs)."""
        effects = np.zeros((*self.shape, len(features)))
        if len(self.trees.outputs):
            by_feature = np.ascontiguousarray(features.T)
            _add_effects(self.trees, self.edges, self.rules, by_feature, effects)
        return effects.transpose(1, 2, 0)


@compiled()
def _describe_edges(trees: Trees, sources: Ints) -> tuple[Ints, Ints, Ints, Floats, Floats, Ints]:
    count = len(trees.features)
    parents, columns = np.zeros(count, np.int64), np.zeros(count, np.int64)
    previous, depths = np.zeros(count, np.int64), np.zeros(count, np.int64)
    fractions, coverages = np.ones(count), np.ones(count)
    root = 0
    for node_count in trees.node_counts:
        for node in range(root, root + node_count):
            if trees.features[node] < 0:
                continue
            column, ancestor = sources[trees.features[node]], node
            while ancestor != root and columns[ancestor] != column:
                ancestor = root + parents[ancestor]
            children = root + trees.left_children[node], root + trees.right_children[node]
            cover = max(trees.covers[children[0]], MIN_COVER)
            cover += max(trees.covers[children[1]], MIN_COVER)
            for child in children:
                fraction = max(trees.covers[child], MIN_COVER) / cover
                parents[child], previous[child] = node - root, ancestor - root
                columns[child], depths[child] = column, depths[node] + 1
                fractions[child] = fraction * fractions[ancestor]
                coverages[child] = fraction * coverages[node]
        root += node_count
    return parents, columns, previous, fractions, coverages, depths


@compiled()
def _fill_left_fractions(trees: Trees, node: int, word_start: int, x: Floats, out: Floats) -> None:
    """Write the fraction of each value of `x` that goes to the left child of `node`."""
    threshold, word_count = trees.thresholds[node], trees.word_counts[node]
    missing_fraction = trees.missing_fractions[node]
    for row in range(len(x)):
        out[row] = missing_fraction if np.isnan(x[row]) else 1.0 * (x[row] <= threshold)
    if word_count:
        for row in range(len(x)):
            if not np.isnan(x[row]):
                word, bit = np.int64(x[row]) // WORD_BITS, np.int64(x[row]) % WORD_BITS
                is_left = word < word_count and (trees.level_words[word_start + word] >> bit) & 1
                out[row] = 1.0 if is_left else 0.0


@compiled()
def _add_effects(
    trees: Trees, edges: Edges, rules: Floats, features: Floats, effects: Floats
) -> None:
    """Add the Shapley values for `features` (features, rows) to (outputs, columns, rows)."""
    shape = trees.node_counts.max(), BLOCK_ROWS
    # By node and row: the fraction that passes the edge and its `previous` ones; the inverse of the
    # edge's factor; the product of the path's factors; and that product summed over the leaves.
    passed, inverses, products = np.ones(shape), np.ones(shape), np.ones(shape)
    sums, left = np.empty(shape), np.empty(BLOCK_ROWS)
    for start in range(0, features.shape[1], BLOCK_ROWS):
        size = min(BLOCK_ROWS, features.shape[1] - start)
        root = word_start = 0
        for tree in range(len(trees.node_counts)):
            node_count, depth = trees.node_counts[tree], 0
            for node in range(root, root + node_count):
                depth = max(depth, edges.depths[node])
                if trees.features[node] >= 0:
                    x = features[trees.features[node], start : start + size]
                    _fill_left_fractions(trees, node, word_start, x, left)
                    word_start += trees.word_counts[node]
                    first, second = trees.left_children[node], trees.right_children[node]
                    before = edges.previous[root + first]
                    for row in range(size):
                        passed[first, row] = passed[before, row] * left[row]
                    for row in range(size):
                        passed[second, row] = passed[before, row] * (1 - left[row])
            point_count = (depth + 1) // 2
            for point in range(point_count):
                position, weight = (
                    rules[point_count - 1, 0, point],
                    rules[point_count - 1, 1, point],
                )
                for index in range(1, node_count):
                    node = root + index
                    parent, before = edges.parents[node], edges.previous[node]
                    absent = (1 - position) * edges.fractions[node]
                    value = trees.values[node] if trees.features[node] < 0 else 0.0
                    for row in range(size):
                        factor = absent + position * passed[index, row]
                        inverses[index, row] = 1 / factor
                    for row in range(size):
                        factor = absent + position * passed[index, row]
                        products[index, row] = (
                            products[parent, row] * inverses[before, row] * factor
                        )
                    for row in range(size):
                        sums[index, row] = value * products[index, row]
                for index in range(node_count - 1, 0, -1):
                    node = root + index
                    parent, before = edges.parents[node], edges.previous[node]
                    fraction, earlier = edges.fractions[node], edges.fractions[root + before]
                    total = effects[trees.outputs[tree], edges.columns[node], start : start + size]
                    # These differences telescope to the derivative of a column's last factor.
                    for row in range(size):
                        slope = (passed[index, row] - fraction) * inverses[index, row]
                        slope -= (passed[before, row] - earlier) * inverses[before, row]
                        total[row] += weight * slope * sums[index, row]
                    if parent:
                        for row in range(size):
                            sums[parent, row] += sums[index, row]
            root += node_count
