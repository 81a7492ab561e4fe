"""An ensemble's fitted weak learners: the built-in trees, or scikit-learn estimators."""

import sys
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
import torch

from .arrays import Floats, Ints, Mask
from .compiled import compiled
from .errors import InputError
from .sklearn_archive import load_estimators

_TRUSTED_PACKAGES = ("sklearn", "numpy", "scipy", "collections")
# Fitted pipelines hold these.
_TRUSTED_FUNCTIONS = ("functools.partial", "sklearn.utils.validation.check_array")


class LeafPredictions(NamedTuple):
    """The learners' predictions for some rows, as indices into a table of all their leaves.

    A leaf holds a number, a class, or each class's log probability. Leaves are in ascending order
    of their first value, so a median needs only to sort small integers.
    """

    leaves: Ints  # (rounds, rows)
    values: Floats  # (leaves, 1 or classes)
    leaf_rounds: Ints  # (leaves,): the round of each


def sort_leaves(values: Floats, leaf_rounds: Ints) -> LeafPredictions:
    """Sort the leaves by their first value; `leaves` holds the new index of each."""
    order = np.argsort(values[:, 0])
    positions = np.empty(len(order), np.uint32)
    positions[order] = np.arange(len(order))
    return LeafPredictions(positions, values[order], leaf_rounds[order].astype(np.uint32))


def compute_log_probabilities(probabilities: Floats) -> Floats:
    """Return the logarithms, with a floor at machine epsilon."""
    return np.log(np.maximum(probabilities, np.finfo(np.float64).eps))


def predict_with_estimator(
    estimator: Any, x: Floats, class_count: int, use_probabilities: bool
) -> Floats:
    """Return predictions (rows, 1), or with `use_probabilities` each class's log probability."""
    if use_probabilities:
        values = np.zeros((len(x), class_count))
        values[:, np.asarray(estimator.classes_, np.intp)] = estimator.predict_proba(x)
        values = compute_log_probabilities(values)
    else:
        values = np.array(estimator.predict(x), np.float64).reshape(len(x), 1)
    are_labels = class_count and not use_probabilities
    if not (np.isin(values, np.arange(class_count)) if are_labels else np.isfinite(values)).all():
        expected = f"classes from 0 to {class_count - 1}" if are_labels else "finite"
        raise InputError(
            f"The weak learner {type(estimator).__name__} predicted values that are not "
            f"{expected}. Check its settings, or choose another."
        )
    return values


def as_read_only(x: Floats) -> Floats:
    """Return `x` in the one layout used for all inputs, so that each kernel is compiled once."""
    view = np.ascontiguousarray(x, np.float64).view()
    view.flags.writeable = False
    return view


class ArrayModule(torch.nn.Module):
    """A module of named buffers, which take the shapes of the state that is loaded."""

    def __init__(self, **arrays: Any) -> None:
        super().__init__()
        for name, array in arrays.items():
            copy = np.array(array, order="C")
            copy = copy.view(np.int32) if copy.dtype == np.uint32 else copy
            self.register_buffer(name, torch.from_numpy(copy))

    def get_array(self, name: str) -> Any:
        """Return buffer `name`. Indices are unsigned only here, as torch cannot unpickle those."""
        array = getattr(self, name).cpu().numpy()
        return array.view(np.uint32) if array.dtype == np.int32 else array

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        state, prefix = args[:2]
        for name, buffer in list(self.named_buffers(recurse=False)):
            if prefix + name in state:
                setattr(self, name, torch.empty_like(state[prefix + name], device=buffer.device))
        super()._load_from_state_dict(*args, **kwargs)


class DecisionTrees(ArrayModule):
    """All trees' nodes in one list.

    A row goes to node `left_children`, or to the next node if its value in `columns` exceeds
    `thresholds`. A leaf is its own child, so `depths` steps from `roots` need no branch.
    """

    NODE_ARRAYS = ("roots", "depths", "columns", "thresholds", "left_children", "leaves")
    requirements = ("numba",)

    def __init__(self, **arrays: Any) -> None:
        super().__init__(
            **{name: arrays.get(name, ()) for name in (*self.NODE_ARRAYS, "values", "leaf_rounds")}
        )

    def find_used_features(self, feature_count: int) -> Mask:
        """Mark the features that a tree splits."""
        left_children = self.get_array("left_children")
        is_split = left_children != np.arange(len(left_children))
        return np.isin(np.arange(feature_count), self.get_array("columns")[is_split])

    def select_features(self, is_selected: Mask) -> DecisionTrees:
        """Return the same trees, for inputs that have only the marked features."""
        arrays = {name: self.get_array(name) for name, _ in self.named_buffers()}
        positions = (is_selected.cumsum() - 1).astype(arrays["columns"].dtype)
        return DecisionTrees(**arrays | {"columns": positions[arrays["columns"]]})

    def predict_leaves(self, x: Floats, stop: int) -> LeafPredictions:
        """Return the predictions of the first `stop` trees for `x` (rows, inputs)."""
        roots, depths, columns, thresholds, left_children, leaves = map(
            self.get_array, self.NODE_ARRAYS
        )
        nodes = np.empty((stop, len(x)), np.uint32)
        _traverse_trees(x, roots, depths, columns, thresholds, left_children, leaves, nodes)
        return LeafPredictions(nodes, self.get_array("values"), self.get_array("leaf_rounds"))


@compiled()
def _traverse_trees(
    x: Floats,
    roots: Ints,
    depths: Ints,
    columns: Ints,
    thresholds: Floats,
    left_children: Ints,
    leaves: Ints,
    nodes: Ints,
) -> None:
    for tree in range(len(nodes)):
        root = roots[tree]
        column, threshold, child = columns[root], thresholds[root], left_children[root]
        for row in range(len(x)):
            nodes[tree, row] = child + (x[row, column] > threshold)
        for _ in range(1, depths[tree]):
            for row in range(len(x)):
                node = nodes[tree, row]
                nodes[tree, row] = left_children[node] + (x[row, columns[node]] > thresholds[node])
        for row in range(len(x)):
            nodes[tree, row] = leaves[nodes[tree, row]]


class Estimators(ArrayModule):
    """Fitted scikit-learn estimators, whose state is a skops archive held as a tensor of bytes."""

    requirements = ("numba", "scikit-learn", "skops")

    def __init__(
        self, estimators: Sequence[Any] = (), class_count: int = 0, use_probabilities: bool = False
    ) -> None:
        super().__init__(class_count=class_count, use_probabilities=use_probabilities)
        self.estimators = list(estimators)

    @property
    def custom_classes(self) -> tuple[type, ...]:
        """The classes of the learner and of its parameters, which include nested estimators."""
        learner = self.estimators[0]
        parameters = learner.get_params().values() if hasattr(learner, "get_params") else ()
        return tuple(type(value) for value in (learner, *parameters))

    def find_used_features(self, feature_count: int) -> Mask:
        """Mark every feature, as an estimator may read any."""
        return np.ones(feature_count, bool)

    def predict_leaves(self, x: Floats, stop: int) -> LeafPredictions:
        """Return the predictions of the first `stop` estimators for `x` (rows, inputs)."""
        task = int(self.get_array("class_count")), bool(self.get_array("use_probabilities"))
        values = np.concatenate(
            [predict_with_estimator(e, x, *task) for e in self.estimators[:stop]]
        )
        predictions = sort_leaves(values, np.repeat(np.arange(stop), len(x)))
        return predictions._replace(leaves=predictions.leaves.reshape(stop, len(x)))

    def get_extra_state(self) -> torch.Tensor:
        import skops.io

        archive = skops.io.dumps(self.estimators)
        _check_trusted_types(
            skops.io.get_untrusted_types(data=archive)
        )  # fail now, not when loading
        return torch.frombuffer(bytearray(archive), dtype=torch.uint8)

    def set_extra_state(self, state: torch.Tensor) -> None:
        import skops.io

        archive = state.cpu().numpy().tobytes()
        try:
            types = _check_trusted_types(skops.io.get_untrusted_types(data=archive))
            self.estimators = load_estimators(archive, types)
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"The model's weak learner cannot be imported ({error}). "
                "Install the module that defines it, or put it on PYTHONPATH."
            ) from error


def _check_trusted_types(names: list[str]) -> list[str]:
    """Loading may call what an archive names: allow library classes and the learner's code."""
    packages = {name: name.partition(".")[0] for name in names if name not in _TRUSTED_FUNCTIONS}
    resolved = {n: resolve_name(n) for n, p in packages.items() if p not in sys.stdlib_module_names}
    learner_packages = {
        packages[n] for n, candidate in resolved.items() if _is_learner(candidate)
    }.difference(_TRUSTED_PACKAGES)
    for name, package in packages.items():
        if not (
            package in learner_packages
            or (package in _TRUSTED_PACKAGES and isinstance(resolve_name(name), type))
        ):
            raise InputError(
                f"The weak learner holds {name}, which a saved model may not call. Keep to arrays, "
                "scikit-learn's classes and the learner's own module."
            )
    return names


def _is_learner(candidate: object) -> bool:
    return (
        isinstance(candidate, type) and hasattr(candidate, "fit") and hasattr(candidate, "predict")
    )
