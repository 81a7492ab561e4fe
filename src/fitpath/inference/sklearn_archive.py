"""Loading of skops archives that an earlier version of scikit-learn wrote."""

import io
import json
import warnings
from collections.abc import Iterator
from typing import Any
from zipfile import ZipFile

import numpy as np

from .errors import InputError

type _Node = dict[str, Any]  # an object's description in the archive's schema.json

# The attributes that scikit-learn 1.10 added to its trees, which are None for numeric inputs.
_CATEGORICAL_ATTRIBUTES = ("categorical_features", "is_categorical_", "_preprocessor")
_JSON_NONE = {
    "__class__": "str",
    "__module__": "builtins",
    "__loader__": "JsonNode",
    "content": "null",
}
_STRING_TYPE = {"__class__": "str", "__module__": "builtins", "__loader__": "TypeNode"}
_ARRAY = {
    "__class__": "ndarray",
    "__module__": "numpy",
    "__loader__": "NdArrayNode",
    "type": "numpy",
}


def load_estimators(archive: bytes, trusted_types: list[str]) -> list[Any]:
    """Load the list of fitted estimators in the skops `archive`, allowing `trusted_types`.

    Trees from before scikit-learn 1.10 are converted. If another version wrote the archive and an
    estimator then fails to load or to predict, the InputError names the version to install.
    """
    import skops.io
    from sklearn import __version__ as installed_version
    from sklearn.exceptions import InconsistentVersionWarning

    with ZipFile(io.BytesIO(archive)) as zip_file:
        members = {name: zip_file.read(name) for name in zip_file.namelist()}
    schema = json.loads(members["schema.json"])
    nodes = list(_iterate_nodes(schema))
    saved_versions = {
        json.loads(node["_sklearn_version"]["content"])
        for node in nodes
        if "_sklearn_version" in node
    }
    old_trees = [node for node in nodes if _has_old_tree(node)]
    if not old_trees and saved_versions <= {installed_version}:
        return list(skops.io.loads(archive, trusted=trusted_types))

    try:
        for node in old_trees:
            _convert_tree(node, members)
        members["schema.json"] = json.dumps(schema).encode()
        with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
            estimators = list(skops.io.loads(_write_zip(members), trusted=trusted_types))
        # A missing attribute shows only in prediction. All rounds have the same class.
        if feature_count := getattr(estimators[0], "n_features_in_", 0):
            estimators[0].predict(np.ones((1, feature_count)))
    except Exception as error:
        # A user's subclass of a tree records no version.
        requirement = (
            f"scikit-learn=={min(saved_versions)}" if saved_versions else "scikit-learn<1.10"
        )
        raise InputError(
            f"The model's weak learner needs {requirement}: version {installed_version} cannot "
            f"load it ({type(error).__name__}: {error}). Train the model again, or load it with "
            "mlflow.pyfunc.load_model in an environment made from its requirements.txt."
        ) from error
    return estimators


def _iterate_nodes(value: Any) -> Iterator[_Node]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for child in value:
            yield from _iterate_nodes(child)


def _has_old_tree(node: _Node) -> bool:
    """Version 1.10 added n_categories to a Tree's arguments n_features, n_classes and n_outputs."""
    tree = node["content"].get("tree_", {}) if node.get("__loader__") == "DictNode" else {}
    return tree.get("__loader__") == "TreeNode" and len(tree["__reduce__"]["args"]["content"]) == 3


def _convert_tree(attributes: _Node, members: dict[str, bytes]) -> None:
    """Convert a tree estimator's `attributes`, and its arrays in `members`, to version 1.10."""
    from sklearn.tree._tree import NODE_DTYPE, TREE_LEAF

    tree = attributes["content"]["tree_"]
    arguments = tree["__reduce__"]["args"]["content"]
    nodes_file = tree["content"]["content"]["nodes"]["file"]
    old_nodes = np.load(io.BytesIO(members[nodes_file]), allow_pickle=False)
    new_nodes = np.zeros(len(old_nodes), NODE_DTYPE)
    for field in old_nodes.dtype.names:
        new_nodes[field] = old_nodes[field]
    # split_kind is -1 for a leaf and 0 for a numeric split; n_categories is -1 for a number.
    new_nodes["split_kind"] = np.where(old_nodes["left_child"] == TREE_LEAF, -1, 0)
    members[nodes_file] = _write_array(new_nodes)

    feature_count = json.loads(arguments[0]["content"])
    categories_file = f"n_categories_{feature_count}.npy"
    members[categories_file] = _write_array(np.full(feature_count, -1, np.intp))
    arguments.append(_ARRAY | {"file": categories_file})
    for name in _CATEGORICAL_ATTRIBUTES:
        attributes["content"][name] = _JSON_NONE
        attributes["key_types"]["content"].append(_STRING_TYPE)


def _write_array(array: np.ndarray[Any, Any]) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def _write_zip(members: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as zip_file:
        for name, content in members.items():
            zip_file.writestr(name, content)
    return buffer.getvalue()
