"""The built-in weak learner: exact decision trees, grown a level at a time."""

import numpy as np

from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.learners import (
    DecisionTrees,
    as_read_only,
    compute_log_probabilities,
    sort_leaves,
)
from fitpath.inference.threads import run_parallel
from fitpath.solvers.sparse import Features, SparseFeatures
from fitpath.solvers.trees.column_order import find_varying_columns, order_columns
from fitpath.solvers.trees.histograms import bin_columns, fill_histograms
from fitpath.solvers.trees.jitter import WeightJitter
from fitpath.solvers.trees.nodes import NODE_DTYPE, apply_splits, initialize_root
from fitpath.solvers.trees.presorted import append_indicators, partition_tasks, presort_columns
from fitpath.solvers.trees.splits import SPLIT_DTYPE, find_best_splits


class TreeGrower:
    """A `LearnerFitter` that fits trees to the same rows under changing positive weights."""

    def __init__(
        self,
        features: Features,
        y: Floats,
        weight: Floats,
        *,
        class_count: int,
        use_probabilities: bool,
        max_depth: int,
        seed: int,
    ) -> None:
        rows, self._input_count = features.shape
        x, indicators = features, np.empty((rows, 0))
        if isinstance(features, SparseFeatures):
            x, indicators = features.dense, features.indicators
        assert isinstance(x, np.ndarray)
        # Constant columns must not consume random numbers, or adding one would change the fit.
        columns = find_varying_columns(x, indicators)
        self._x = as_read_only(x)
        self._use_probabilities, self._max_depth = use_probabilities, max_depth
        self._random = np.random.default_rng(seed)
        self._jitter = None
        if not class_count:
            columns = order_columns(x, indicators, columns, y, weight)
            self._jitter = WeightJitter(x, indicators, columns, y, self._random)
        self._presorted = presort_columns(self._x, weight)
        if indicators.shape[1]:
            self._presorted = append_indicators(self._presorted, indicators)
            self._x = as_read_only(np.column_stack([x, np.ones(rows)]))
        self._bins = bin_columns(x, self._presorted, class_count <= 2)
        # Beyond this many nodes, a level's bins would take longer to scan than its rows.
        bin_count, binned_count = len(self._bins.values), (self._bins.edges[:, 0] >= 0).sum()
        node_count = min(2 ** min(max_depth - 1, 32), rows * binned_count // (4 * bin_count or 1))
        self._histograms = np.empty((node_count, bin_count, 2))
        # Dividing by a power of 2 is exact, and keeps the squares of targets in range.
        self._unit = 1.0 if class_count else np.ldexp(0.5, np.frexp(np.abs(y).max())[1])
        self._samples = np.column_stack([weight, y / self._unit])  # to share a cache line
        self._row_nodes = np.empty(rows, np.uint32)
        self._columns = columns if len(columns) else np.arange(1)

        max_leaves = min(2 ** min(max_depth, 32), rows)
        self._nodes = np.empty(2 * max_leaves, NODE_DTYPE)
        self._proportions = np.empty((len(self._nodes), class_count))
        self._values = np.empty((len(self._nodes), 1))
        tasks = partition_tasks(int(np.diff(self._presorted.bounds).sum()), len(self._columns))
        # The padding keeps what different threads write on different cache lines.
        self._splits = np.empty((len(tasks), max_leaves + 4), SPLIT_DTYPE)
        scratch = np.empty((len(tasks), rows + len(self._nodes) + 32), np.uint32)
        left_totals = np.empty((len(tasks), class_count + 16))[:, :class_count]
        self._tasks = [
            (self._columns[task], self._splits[k], scratch[k], left_totals[k])
            for k, task in enumerate(tasks)
        ]
        self._trees: list[tuple[bytes, Floats, int]] = []  # each tree's nodes, values and depth

    def fit(self, weights: Floats) -> tuple[Ints, Floats]:
        x, samples, row_nodes, nodes = self._x, self._samples, self._row_nodes, self._nodes
        proportions, values = self._proportions, self._values
        sorted_rows, bounds = self._presorted
        codes, edges, bin_values = self._bins
        first, last, depth = 0, 1, 0

        def search_columns(task: int) -> None:
            columns, *workspace = self._tasks[task]
            node_count = last - first if last - first <= len(self._histograms) else 0
            histograms = self._histograms[:node_count]
            if node_count:
                fill_histograms(
                    codes, edges, sorted_rows, bounds, columns,
                    samples, row_nodes, nodes, first, histograms,
                )  # fmt: skip
            find_best_splits(
                x,
                samples,
                sorted_rows,
                bounds,
                columns,
                row_nodes,
                nodes,
                first,
                last,
                proportions,
                edges,
                bin_values,
                histograms,
                *workspace,
            )

        if self._max_depth > 1:  # columns often tie in small nodes, and none should always win
            self._random.shuffle(self._columns)
        if self._jitter and self._trees:
            weights = self._jitter(weights)
        initialize_root(weights, samples, row_nodes, nodes, proportions, values)
        while first < last and depth < self._max_depth:
            run_parallel(search_columns, len(self._tasks))
            end = apply_splits(
                x,
                samples,
                sorted_rows,
                bounds,
                row_nodes,
                nodes,
                first,
                last,
                self._splits,
                proportions,
                values,
            )
            first, last, depth = last, end, depth + 1
        predictions = (
            compute_log_probabilities(proportions[:last])
            if self._use_probabilities
            else values[:last] * self._unit
        )
        self._trees.append((nodes[:last].tobytes(), predictions, depth))
        return row_nodes, predictions

    def compute_importances(self, rounds: int) -> Floats:
        inputs = self._input_count
        nodes, node_rounds = self._concatenate_trees(rounds)
        bins = node_rounds * inputs + nodes["column"]
        gains = np.bincount(bins, nodes["gain"], rounds * inputs).reshape(rounds, inputs)
        totals = gains.sum(axis=1, keepdims=True)
        return np.asarray(gains / np.where(totals > 0, totals, 1), np.float64)

    def build_module(self, rounds: int) -> DecisionTrees:
        nodes, node_rounds = self._concatenate_trees(rounds)
        _, values, depths = zip(*self._trees[:rounds], strict=True)
        roots = np.searchsorted(node_rounds, np.arange(rounds))
        left_children = nodes["child"] + roots[node_rounds]
        is_leaf = left_children == np.arange(len(nodes))
        table = sort_leaves(np.concatenate(values)[is_leaf], node_rounds[is_leaf])
        leaves = np.zeros(len(nodes), np.uint32)
        leaves[is_leaf] = table.leaves
        return DecisionTrees(
            roots=roots,
            depths=depths,
            columns=nodes["column"],
            thresholds=nodes["threshold"],
            left_children=left_children.astype(np.uint32),
            leaves=leaves,
            values=table.values,
            leaf_rounds=table.leaf_rounds,
        )

    def _concatenate_trees(self, rounds: int) -> tuple[np.ndarray, Ints]:
        """Return the first trees' nodes, and each one's round. Bytes join faster than records."""
        trees = [nodes for nodes, _, _ in self._trees[:rounds]]
        sizes = [len(nodes) // NODE_DTYPE.itemsize for nodes in trees]
        return np.frombuffer(b"".join(trees), NODE_DTYPE), np.repeat(np.arange(rounds), sizes)
