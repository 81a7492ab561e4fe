"""The graphs of the tree models: gradient boosting and AdaBoost."""

from collections.abc import Iterable, Sequence

import numpy as np

from fitpath.export.graph import Node, Split, Tree, add_all, apply, combine, fill_missing, to_node
from fitpath.inference.arrays import Floats
from fitpath.inference.ensemble import Ensemble
from fitpath.inference.errors import InputError
from fitpath.inference.forest import WORD_BITS, Forest
from fitpath.inference.learners import DecisionTrees
from fitpath.inference.voting import convert_votes_to_integers


class _TreeBuilder:
    """Makes the splits of one Node's trees, and numbers the features that they use."""

    def __init__(self, features: Sequence[Node]) -> None:
        self._features = features
        self._argument_indices: dict[Node, int] = {}

    def build_split(
        self, feature: int, test: float | tuple[int, ...], fraction: float, left: Tree, right: Tree
    ) -> Tree:
        if isinstance(left, float) and left == right:
            return left
        node = self._features[feature]
        if node.operator == "lookup" and isinstance(test, float) and not np.isnan(node.data).any():
            # An indicator's split tests its level's slot, which saves a table of all the levels.
            right_slots = np.flatnonzero(node.data > test).tolist()
            if len(right_slots) == 1:
                (node,), test, left, right = node.arguments, tuple(right_slots), right, left
        index = self._argument_indices.setdefault(node, len(self._argument_indices))
        return Split(index, test, fraction, left, right)

    def build_node(self, operator: str, data: Iterable[object]) -> Node:
        items = tuple(data)  # first, as this may build the splits
        return Node(operator, tuple(self._argument_indices), items)


def describe_forest(forest: Forest, features: Sequence[Node]) -> list[Node]:
    """Return one node for each output of `forest`."""
    trees = forest.trees
    roots = np.cumsum(trees.node_counts) - trees.node_counts
    word_ends = np.cumsum(trees.word_counts)

    def build_tree(builder: _TreeBuilder, root: int, node: int) -> Tree:
        if trees.features[node] < 0:
            return float(trees.values[node])
        test: float | tuple[int, ...] = float(trees.thresholds[node])
        if word_count := trees.word_counts[node]:
            words = trees.level_words[word_ends[node] - word_count : word_ends[node]]
            test = tuple(np.flatnonzero(words[:, None] >> np.arange(WORD_BITS) & 1).tolist())
        return builder.build_split(
            int(trees.features[node]),
            test,
            float(trees.missing_fractions[node]),
            build_tree(builder, root, root + trees.left_children[node]),
            build_tree(builder, root, root + trees.right_children[node]),
        )

    trend = add_all(
        fill_missing(features[j], 0, (features[j] - forest.centers[j]) * forest.slopes[j])
        for j in np.flatnonzero(forest.slopes).tolist()
    )
    outputs = []
    for index, intercept in enumerate(forest.intercepts.tolist()):
        builder = _TreeBuilder(features)
        built = [build_tree(builder, root, root) for root in roots[trees.outputs == index]]
        outputs.append(add_all([_sum_trees(builder, built), trend, intercept]))
    return outputs


def describe_ensemble(ensemble: Ensemble, features: Sequence[Node]) -> list[Node]:
    """Return one node for each output of `ensemble`. Raises InputError for a wrapped learner."""
    learners = ensemble.learners
    if not isinstance(learners, DecisionTrees):
        name = learners.custom_classes[0].__name__
        raise InputError(
            f"This model cannot be exported: its weak learner is {name}, and only the built-in "
            "trees can be translated. Train it without model.learner."
        )
    votes, class_count = ensemble.get_array("votes"), int(ensemble.get_array("classes"))
    values = learners.get_array("values")
    if not class_count:
        builder = _TreeBuilder(features)
        trees = _build_learners(learners, len(votes), values[:, 0], builder)
        weights = convert_votes_to_integers(votes).tolist()
        return [builder.build_node("tree_median", zip(trees, weights, strict=True))]

    has_probabilities = values.shape[1] > 1
    scores = values if has_probabilities else (values == np.arange(class_count)).astype(float)
    leaf_votes = np.take(votes, learners.get_array("leaf_rounds"), mode="clip")
    logits = [to_node(0)]  # only differences matter, which saves the first class's trees
    for label in range(1, class_count):
        builder, leaves = _TreeBuilder(features), leaf_votes * (scores[:, label] - scores[:, 0])
        logits.append(_sum_trees(builder, _build_learners(learners, len(votes), leaves, builder)))
    if not has_probabilities:
        return logits
    best = combine("maximum", logits)
    return [apply("asinh", (logit - best) / 2) * 2 for logit in logits]


def _build_learners(
    learners: DecisionTrees, count: int, leaf_values: Floats, builder: _TreeBuilder
) -> list[Tree]:
    roots, _, columns, thresholds, left_children, leaves = (
        learners.get_array(name).tolist() for name in DecisionTrees.NODE_ARRAYS
    )

    def build_tree(node: int) -> Tree:
        if (child := left_children[node]) == node:
            return float(leaf_values[leaves[node]])
        children = build_tree(child), build_tree(child + 1)
        return builder.build_split(columns[node], thresholds[node], 0.0, *children)

    return [build_tree(root) for root in roots[:count]]


def _sum_trees(builder: _TreeBuilder, trees: Sequence[Tree]) -> Node:
    constant = sum(tree for tree in trees if isinstance(tree, float))
    splits = [tree for tree in trees if isinstance(tree, Split)]
    return builder.build_node("tree_sum", splits) + constant if splits else to_node(constant)
