"""Gradient boosting: a Loss gives the gradients, and LightGBM grows each round's trees."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.compiled import compiled
from fitpath.inference.forest import Trees, add_tree_outputs
from fitpath.inference.links import IdentityLink, LogLink
from fitpath.solvers.losses import HuberLoss, Loss
from fitpath.solvers.sparse import Features

# Newton's step on a logarithm overshoots where the curvature is small.
MAX_LOG_STEP = 2.0  # before the learning rate
MAX_LOGIT_CHANGE = 0.7  # in one round; among k classes, the first step would be k times the rate
MIN_EXPONENT = -32  # of a feature's largest magnitude, below which it is rescaled
# With one thread, a result is the same on any number of cores, and a forked process cannot hang
# in OpenMP. The folds run in Python threads instead.
FIXED_PARAMETERS = {
    "objective": "none",
    "metric": "none",
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
# The fields of LightGBM's decision_type.
IS_CATEGORICAL, IS_MISSING_LEFT, HAS_MISSING = 1, 2, 8


@dataclass(frozen=True)
class TreePath:
    """The sums of the trees of rounds 0 to r, for each r in range(start, stop)."""

    segments: tuple[Trees, ...]  # one for each call of `advance` so far
    start: int
    stop: int
    output_count: int

    def __len__(self) -> int:
        return self.stop - self.start

    def __getitem__(self, models: slice) -> TreePath:
        rounds = range(self.start, self.stop)[models]
        return replace(self, start=rounds.start, stop=rounds.stop)

    def collect_trees(self) -> Trees:
        """Return the trees of the last model."""
        return Trees.concatenate(self.segments).select_rounds(0, self.stop)

    def compute_outputs(self, features: Features) -> Floats:
        """Return (models, rows, outputs), without the solver's initial outputs."""
        x = np.ascontiguousarray(np.asarray(features).T)
        totals = np.zeros((self.output_count, x.shape[1]))
        return accumulate_rounds(self.collect_trees(), x, totals, self.start, self.stop)


def accumulate_rounds(
    trees: Trees, features: Floats, totals: Floats, start: int, stop: int
) -> Floats:
    """Return (stop - start, rows, outputs): `totals` (outputs, rows) after each of those rounds.

    `features` are (features, rows). Any of `trees` before round `start` are added to every round.
    """
    output_count, row_count = totals.shape
    staged = np.zeros((stop - start, output_count, row_count))
    staged[0] = totals
    targets = np.maximum(trees.rounds - start, 0) * output_count + trees.outputs
    add_tree_outputs(trees, features, targets, staged.reshape(-1, row_count))
    for index in range(1, len(staged)):  # cumsum is slow along a first axis
        staged[index] += staged[index - 1]
    return staged.transpose(0, 2, 1)


class GradientBoostingSolver:
    """Adds trees to the `initial` outputs (outputs, rows), to minimize the weighted `loss`.

    `x` is (rows, features) with NaN for missing values, and its `categorical` features are codes
    from 0 up. `parameters` are LightGBM's. Of two classes, only the second's logit is fitted.
    `get_learning_rate` takes the index of a round.
    """

    ended = None  # a round that finds no split has no trees, but the next draws other rows

    def __init__(
        self,
        x: Floats,
        y: Floats,
        weight: Floats,
        initial: Floats,
        loss: Loss,
        categorical: list[int],
        parameters: dict[str, Any],
        get_learning_rate: Callable[[int], float],
    ) -> None:
        import lightgbm

        self._y, self._weight, self._loss = y, weight / weight.mean(), loss
        self._initial, self._first_output = initial, int(len(initial) == 2)
        self._get_learning_rate = get_learning_rate
        self._segments: tuple[Trees, ...] = ()
        self._round_count, self._scale = 0, 1.0
        if isinstance(loss.link, IdentityLink):  # LightGBM's gradients are float32
            gradients, _ = self._compute_derivatives(np.zeros(len(y)))
            self._scale = float(np.abs(gradients).mean()) or 1.0
        parameters = parameters | FIXED_PARAMETERS | {"learning_rate": get_learning_rate(0)}
        parameters["num_class"] = len(initial) - self._first_output
        if isinstance(loss.link, LogLink):
            parameters["max_delta_step"] = MAX_LOG_STEP
        elif loss.class_count > 2:
            parameters["max_delta_step"] = MAX_LOGIT_CHANGE / get_learning_rate(0)
        x = x if x.shape[1] else np.zeros((len(x), 1))
        # LightGBM reads magnitudes below 1e-35 as 0. Dividing by a power of 2 is exact.
        exponents = np.frexp(np.fmax.reduce(np.abs(x), initial=0))[1]
        self._units = np.ldexp(1.0, np.where(exponents < MIN_EXPONENT, exponents, 0))
        if (self._units != 1).any():
            x = x / self._units
        create_dataset = partial(
            lightgbm.Dataset, categorical_feature=categorical, params=parameters
        )
        bins = None
        if parameters.get("extra_trees"):
            # LightGBM never draws a number's last threshold, so the bins get a further, empty one.
            low, high = np.fmin.reduce(x), np.fmax.reduce(x)
            beyond = high + (high - low)
            beyond[categorical] = high[categorical]
            bins = create_dataset(np.vstack([x, beyond]))
        dataset = create_dataset(x, reference=bins).construct()
        self._can_split = any(dataset.feature_num_bin(index) for index in range(x.shape[1]))
        self.booster = lightgbm.Booster(parameters, dataset)

    def advance(self, steps: int) -> TreePath:
        """Return the models after each of the next `steps` rounds."""
        first_iteration, rounds = self.booster.current_iteration(), list[int]()
        start, self._round_count = self._round_count, self._round_count + steps
        for index in range(start, self._round_count if self._can_split else start):
            self.booster.update(fobj=partial(self._evaluate_objective, index))
            if self.booster.current_iteration() > first_iteration + len(rounds):
                rounds.append(index)
        text = self.booster.model_to_string(len(rounds), first_iteration) if rounds else ""
        outputs = np.arange(self._first_output, len(self._initial))
        trees = _parse_trees(text, np.array(rounds, int), outputs)
        thresholds = trees.thresholds * self._units[trees.features]
        self._segments += (
            trees._replace(values=trees.values * self._scale, thresholds=thresholds),
        )
        return TreePath(self._segments, start, self._round_count, len(self._initial))

    def _evaluate_objective(
        self, round_index: int, scores: Floats, dataset: object
    ) -> tuple[Floats, Floats]:
        gradients, hessians = self._compute_derivatives(scores)
        # A leaf's value is proportional to its gradients. LightGBM is slow to change its own rate.
        factor = self._get_learning_rate(round_index) / self._get_learning_rate(0)
        return gradients * factor, hessians

    def _compute_derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        """`scores` are the sums of LightGBM's trees, in units of `_scale`."""
        loss, outputs = self._loss, self._initial.copy()
        outputs[self._first_output :] += self._scale * scores.T
        gradients, hessians = loss.compute_gradient_hessian(outputs.T, self._y)
        if loss.class_count == 2:
            return gradients[:, 1] * self._weight, hessians[:, 1] * self._weight
        if loss.class_count:
            return gradients * self._weight[:, None], hessians * self._weight[:, None]
        if isinstance(loss, HuberLoss):  # it has no curvature beyond delta, so use IRLS's weights
            hessians = loss.compute_irls_weights(outputs[0], self._y)
        # With a mean curvature of 1, the L2 penalty counts in rows, whatever the target's unit.
        hessians = hessians * self._weight
        factor = 1 / hessians.mean()
        return gradients * self._weight * (factor / self._scale), hessians * factor


def _parse_trees(text: str, rounds: Ints, outputs: Ints) -> Trees:
    """Read LightGBM's text format, which has one tree for each of `outputs` in each of `rounds`."""
    lines: dict[str, list[str]] = {}
    for key, values in re.findall(r"\n(\w+)=(.*)", text.partition("end of trees")[0]):
        lines.setdefault(key, []).append(values)

    def read(key: str, dtype: type = np.int32) -> Any:
        return np.fromstring(" ".join(filter(None, lines.get(key, ()))), dtype, sep=" ")

    leaf_counts = read("num_leaves")
    node_counts = 2 * leaf_counts - 1
    # A tree's splits come first, then its leaves.
    split_counts = np.repeat(leaf_counts - 1, node_counts)
    roots = np.repeat(np.cumsum(node_counts) - node_counts, node_counts)
    is_split = np.arange(len(roots)) - roots < split_counts

    def scatter(mask: Any, values: Any, default: int = 0) -> Any:
        array = np.full(len(roots), default, values.dtype)
        array[mask] = values
        return array

    def read_children(key: str) -> Any:
        children = scatter(is_split, read(key))  # leaf i is written as ~i
        return np.where(children < 0, split_counts + ~children, children)

    left, right = read_children("left_child"), read_children("right_child")
    values = scatter(~is_split, read("leaf_value", float))
    covers = scatter(~is_split, read("leaf_count", float))
    _fill_splits(np.flatnonzero(is_split), roots + left, roots + right, values, covers)
    decisions = scatter(is_split, read("decision_type"))
    is_categorical = decisions & IS_CATEGORICAL > 0
    has_missing = (decisions & HAS_MISSING > 0) & ~is_categorical
    left_fractions = is_split * covers[roots + left] / np.maximum(covers, 1)
    word_counts = np.diff(read("cat_boundaries"))  # each tree's boundaries restart at 0
    return Trees(
        node_counts=node_counts,
        rounds=np.repeat(rounds, len(outputs)),
        outputs=np.tile(outputs, len(rounds)),
        features=scatter(is_split, read("split_feature"), -1),
        thresholds=scatter(is_split, read("threshold", float)) * ~is_categorical,
        left_children=left,
        right_children=right,
        missing_fractions=np.where(has_missing, decisions & IS_MISSING_LEFT > 0, left_fractions),
        word_counts=scatter(is_categorical, word_counts[word_counts > 0]),
        values=values,
        covers=covers,
        level_words=read("cat_threshold", np.uint32),
    )


@compiled()
def _fill_splits(splits: Ints, left: Ints, right: Ints, values: Floats, covers: Floats) -> None:
    for node in splits[::-1]:
        first, second = left[node], right[node]
        covers[node] = covers[first] + covers[second]
        total = covers[first] * values[first] + covers[second] * values[second]
        values[node] = total / covers[node]
