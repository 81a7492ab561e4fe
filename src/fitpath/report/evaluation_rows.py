"""The rows that tables and figures evaluate, and the counts over them that both use."""

from typing import TYPE_CHECKING

import numpy as np

from fitpath.inference.arrays import Floats, Ints
from fitpath.reading.table import Table
from fitpath.report.text import shorten_name
from fitpath.selection.metrics import compute_ranked_counts

if TYPE_CHECKING:
    from fitpath.experiment.result import Predictions, Result


def get_evaluation_split(result: Result) -> tuple[str, Predictions]:
    """Return the name and predictions of the first nonempty split: test, validation, training."""
    splits = {"test": result.test, "validation": result.out_of_fold, "training": result.train}
    return next((name, split) for name, split in splits.items() if len(split.rows))


def format_class_label(table: Table, class_index: int) -> str:
    """Return a legend label for a class. A numeric or binary label is prefixed with the target."""
    label = table.classes[class_index]
    if isinstance(label, str) and len(table.classes) > 2:
        return shorten_name(label, 20)
    return f"{shorten_name(table.target, 20)} = {shorten_name(label, 20)}"


def compute_confusion_matrix(result: Result) -> Floats:
    """Return the evaluation rows' summed weights, of shape (actual classes, predicted classes)."""
    table, (_, split) = result.table, get_evaluation_split(result)
    class_count = len(table.classes)
    predicted = result.model.predict_class_indices(split.values)
    cells = table.y[split.rows].astype(np.intp) * class_count + predicted
    counts: Floats = np.bincount(cells, table.weight[split.rows], class_count**2).astype(float)
    return counts.reshape(class_count, class_count)


def count_by_threshold(result: Result, class_index: int) -> tuple[Floats, Floats, Floats]:
    """Return one class's descending thresholds, and its true and false positives at each."""
    table, (_, split) = result.table, get_evaluation_split(result)
    has_weight = table.weight[split.rows] > 0
    rows, probabilities = split.rows[has_weight], split.values[has_weight, class_index]
    return compute_ranked_counts(table.y[rows] == class_index, probabilities, table.weight[rows])


def find_largest(values: Floats, count: int) -> Ints:
    """Return the indices of the `count` largest `values`, largest first, by a partial sort."""
    is_partial = len(values) > count
    indices = np.argpartition(-values, count)[:count] if is_partial else np.arange(len(values))
    return indices[np.lexsort((indices, -values[indices]))]
