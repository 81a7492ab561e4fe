"""Deciding whether a target is regressed or classified, and which class is positive."""

import re
from collections.abc import Sequence

import numpy as np

from fitpath.inference import text
from fitpath.inference.arrays import Floats
from fitpath.inference.columns import Label
from fitpath.inference.errors import InputError, format_suggestion

MAX_CLASSES = 1000
_ANTONYMS = (("positive", "negative"), ("pos", "neg"), ("+", "-"), ("present", "absent"))


def is_two_valued(y: Floats) -> bool:
    """Return whether `y` has exactly two distinct values."""
    others = y != y[0]
    return bool(others.any() and (y[others] == y[others.argmax()]).all())


def check_classes(name: str, classes: Sequence[Label]) -> None:
    """Raise InputError unless the target `name` can be classified into `classes`."""
    count = len(classes)
    if count < 2:
        raise InputError(
            f"The target '{name}' has only one class, {classes[0]!r}; classifying needs two."
        )
    if count > 2 and any(isinstance(c, float) and not c.is_integer() for c in classes):
        raise InputError(
            f"The target '{name}' is continuous ({count:,} different numbers), so it cannot be "
            "classified. Use a regression model such as model=ridge, or, if the numbers are "
            "labels, name the column in data.categorical."
        )
    if count > MAX_CLASSES:
        raise InputError(
            f"The target '{name}' has {count:,} classes, and the limit is {MAX_CLASSES:,}. "
            "If it is a quantity, use a regression model (model=ridge)."
        )


def build_text_target_error(name: str, example: Label) -> InputError:
    """Return the error for regressing the target `name`, which has the text `example`."""
    return InputError(
        f"The target '{name}' contains text such as {example!r}, which cannot be regressed. "
        "Classify it with model=logistic or model=adaboost."
    )


def is_same_label(label: Label, requested: str) -> bool:
    """Return whether `label` equals `requested` in any spelling: 1, 1.0, true and Yes agree."""
    first, second = (
        text.BOOLEAN_VALUES.get(spelling.lower(), text.parse_number(spelling))
        for spelling in (str(label), requested)
    )
    return str(label).casefold() == requested.casefold() or first == second != text.UNREADABLE


def choose_positive_class(classes: Sequence[Label], y: Floats, requested: str = "") -> int:
    """Return the index in `classes` of `requested`, or of the affirmative or the rarer class.

    `y` contains each row's index into `classes`.
    """
    names = [str(label) for label in classes]
    if len(classes) != 2:
        if requested:
            raise InputError(f"data.positive needs a target of two classes, not {len(classes)}.")
        return 1
    if requested in names:
        return names.index(requested)
    for index, name in enumerate(names):
        if is_same_label(name, requested) if requested else _is_negated(name, names[1 - index]):
            return index
    if requested:
        hint = format_suggestion(requested, names)
        raise InputError(f"data.positive: there is no class '{requested}'. {hint}")
    return int(np.count_nonzero(y) * 2 <= len(y))


def _is_negated(label: str, other: str) -> bool:
    """Return whether the class `other` is the negation of the class `label`."""
    label, other = label.casefold(), other.casefold()
    if is_same_label(label, "true"):
        return is_same_label(other, "false") or is_same_label(other, "-1")
    has_prefix = re.fullmatch(rf"(not?|non)[-_ ]?{re.escape(label)}", other)
    replaced = (label.replace(affirmative, negative) for affirmative, negative in _ANTONYMS)
    return bool(has_prefix) or (other != label and other in replaced)
