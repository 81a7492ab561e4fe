"""Gradient-boosted trees as plain arrays, so that a saved model needs no LightGBM."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from .arrays import Floats, Ints, Mask
from .compiled import compiled
from .contributions import Contributions, Explainer, ExplainerConfig
from .encoding import Encoding
from .evaluator import Evaluator, ModuleEvaluator

FILE_NAME = "forest.npz"
BLOCK_ROWS = 64  # for which every node of one tree stays in the L1 cache
WORD_BITS = 32


class Trees(NamedTuple):
    """Trees in the order of their rounds. The names of these fields are stored in FILE_NAME.

    Each tree's nodes are consecutive: its root is first, and a child follows its parent.
    """

    # One entry for each tree:
    node_counts: Ints
    rounds: Ints  # from 0; a round has one tree for each fitted output, or none
    outputs: Ints  # the output to which the tree adds
    # One entry for each node:
    features: Ints  # -1 for a leaf
    thresholds: Floats  # a number up to this goes left
    left_children: Ints  # counted from the tree's root
    right_children: Ints
    # NaN takes this fraction of the left child's result, and the rest from the right child. It is
    # 0 or 1 if training had missing values, and otherwise the left child's fraction of the cover.
    missing_fractions: Floats
    word_counts: Ints  # its entries in `level_words`; 0 unless it splits a category
    values: Floats  # a leaf's output; for a split, the mean of its leaves', weighted by cover
    covers: Floats  # the number of training rows that reached the node
    # Bit sets, node after node. Slot s goes left if bit s % 32 of the node's word s // 32 is set.
    level_words: Ints

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Return the trees of all `parts`, in that order."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def select_rounds(self, start: int, stop: int) -> Self:
        """Return the trees whose round is in range(start, stop)."""
        first, last = np.searchsorted(self.rounds, [start, stop])
        nodes = slice(self.node_counts[:first].sum(), self.node_counts[:last].sum())
        words = slice(self.word_counts[: nodes.start].sum(), self.word_counts[: nodes.stop].sum())
        arrays: list[Any] = [array[first:last] for array in self[:3]]
        arrays += [*(array[nodes] for array in self[3:-1]), self.level_words[words]]
        return type(self)(*arrays)


@compiled()
def add_tree_outputs(trees: Trees, features: Floats, targets: Ints, totals: Floats) -> None:
    """Add tree t's outputs for `features` (features, rows) to totals[targets[t]] (rows,).

    Every node is evaluated, from the leaves up. That vectorizes over the rows, and so is faster
    than following each row's own branches.
    """
    results = np.empty((trees.node_counts.max() if len(targets) else 0, BLOCK_ROWS))
    for start in range(0, features.shape[1], BLOCK_ROWS):
        size = min(BLOCK_ROWS, features.shape[1] - start)
        root, word_start = len(trees.features), len(trees.level_words)
        for tree in range(len(targets) - 1, -1, -1):
            root -= trees.node_counts[tree]
            for index in range(trees.node_counts[tree] - 1, -1, -1):
                node = root + index
                if trees.features[node] < 0:
                    value = trees.values[node]
                    for row in range(size):
                        results[index, row] = value
                    continue
                x, result = features[trees.features[node], start : start + size], results[index]
                left = results[trees.left_children[node]]
                right = results[trees.right_children[node]]
                fraction, threshold = trees.missing_fractions[node], trees.thresholds[node]
                word_count = trees.word_counts[node]
                word_start -= word_count
                if not word_count:
                    for row in range(size):
                        weight = 1.0 if x[row] <= threshold else 0.0
                        weight = fraction if np.isnan(x[row]) else weight
                        result[row] = weight * left[row] + (1 - weight) * right[row]
                    continue
                for row in range(size):
                    weight = fraction
                    if not np.isnan(x[row]):
                        word, bit = divmod(np.uint64(x[row]), np.uint64(WORD_BITS))
                        weight = 0.0
                        if word < word_count:
                            weight = (trees.level_words[word_start + np.int64(word)] >> bit) & 1
                    result[row] = weight * left[row] + (1 - weight) * right[row]
            total = totals[targets[tree], start : start + size]
            for row in range(size):
                total[row] += results[0, row]


class Forest(torch.nn.Module):
    """Each output is its intercept, plus a linear trend, plus the sum of its `trees`.

    It takes the features of a TreeEncoding. The trend is the sum over the features of
    `slopes` * (feature - `centers`), to which a missing value adds nothing.
    """

    kind = "forest"
    is_thread_safe = True
    requirements = ("numba",)

    def __init__(self, trees: Trees, intercepts: Floats, slopes: Floats, centers: Floats) -> None:
        super().__init__()
        self.trees, self.intercepts, self.slopes, self.centers = trees, intercepts, slopes, centers

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """Map (rows, features) to (rows, outputs)."""
        x = features.detach().cpu().double().numpy()
        totals = compute_initial_outputs(x, self.intercepts, self.slopes, self.centers)
        add_tree_outputs(self.trees, np.ascontiguousarray(x.T), self.trees.outputs, totals)
        return torch.from_numpy(totals.T).to(features.device)

    def find_used_features(self, feature_count: int) -> Mask:
        """Mark the features that a tree splits, or that have a trend."""
        is_split = np.isin(np.arange(feature_count), self.trees.features)
        return np.logical_or(is_split, self.slopes)

    def create_evaluator(self, encoding: Encoding) -> Evaluator:
        """Return what applies `encoding` and this module to a raw matrix."""
        return ModuleEvaluator(self, encoding)

    def create_explainer(self, config: ExplainerConfig) -> Explainer:
        """Return TreeSHAP values, plus each column's trend."""
        from .tree_shapley import TreeAttribution  # which imports this module

        sources = config.encoding.sources
        trees = TreeAttribution(self.trees, sources, config.column_count, len(self.intercepts))

        def explain(features: Floats) -> Contributions:
            effects = trees.compute_effects(features)
            for feature in np.flatnonzero(self.slopes):
                trend = (features[:, feature] - self.centers[feature]) * self.slopes[feature]
                effects[sources[feature]] += np.nan_to_num(trend)[:, None]
            return Contributions(self.intercepts + trees.base, effects)

        return explain

    def extra_repr(self) -> str:
        return f"trees={len(self.trees.rounds)}, nodes={len(self.trees.features)}"

    def save(self, directory: Path) -> None:
        """Write FILE_NAME to `directory`."""
        arrays = self.trees._asdict()
        arrays |= {"intercepts": self.intercepts, "slopes": self.slopes, "centers": self.centers}
        np.savez_compressed(directory / FILE_NAME, **arrays)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read what `save` wrote to `directory`."""
        with np.load(directory / FILE_NAME) as stored:
            trees = Trees(*(stored[name] for name in Trees._fields))
            return cls(trees, stored["intercepts"], stored["slopes"], stored["centers"])


def compute_initial_outputs(
    features: Floats, intercepts: Floats, slopes: Floats, centers: Floats
) -> Floats:
    """Return the (outputs, rows) of a Forest without trees, for (rows, features)."""
    used = np.flatnonzero(slopes)
    trend = np.nansum((features[:, used] - centers[used]) * slopes[used], axis=1)
    return np.asarray(intercepts[:, None] + trend)
