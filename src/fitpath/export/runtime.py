"""A model exported by fitpath. It needs only Python's standard library.

`predict(rows)` takes a list of dicts, each with a cell for every name in INPUTS, and returns a
list of dicts. A cell is None or a typed value, or text: a plain number, an ISO 8601 date or time
without a zone, or a level. Anything else raises ValueError.
"""

import json
import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any
from unicodedata import normalize

NUMBER_PATTERN = r"[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?"
CODE_PATTERN = r"(0[0-9]+|[0-9]{16,})([.]0)?"  # such as 007, which does not match the level 7
TIME_PATTERN = r"([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,6})?)?"
DATE_PATTERN = r"[0-9]{4}-[0-9]{2}-[0-9]{2}([ T]" + TIME_PATTERN + ")?"
FORMAT_CHARACTERS = "0123456789 .,:'()%$€£¥₩₹"  # of a formatted number or time
EXPECTED_CELLS = {
    "number": "a finite number, or text such as -1234.5",
    "boolean": "true or false",
    "date": "a date without a time zone, such as 2024-12-31 or 2024-12-31 23:59:00",
    "time": "a time of day, such as 23:59:00",
    "category": "a level as training spelled it, or a plain number",
}


def predict_rows(
    rows: Iterable[Mapping[str, Any]],
    inputs: Sequence[Mapping[str, Any]],
    predict_row: Callable[[list[float]], dict[str, Any]],
) -> list[dict[str, Any]]:
    """Apply `predict_row` to the parsed `inputs` of each of `rows`."""
    results = []
    for number, row in enumerate(rows, 1):
        if isinstance(row, str):
            raise TypeError("rows must be a list of dicts, such as frame.to_dict('records').")
        try:
            results.append(predict_row([read_cell(row, rules) for rules in inputs]))
        except ValueError as error:
            raise ValueError(f"Row {number}: {error}.") from None
    return results


def read_cell(row: Mapping[str, Any], rules: Mapping[str, Any]) -> float:
    """Parse the cell of `row` that `rules` names. The result is NaN if the cell is missing.

    `rules` has the column's `name`, its `kind`, and the texts that are `missing`. A category maps
    exact `levels`, `folded_levels` and `numeric_levels` to indices; -1 is an unseen level.
    """
    name, kind = rules["name"], rules["kind"]
    if name not in row:
        raise ValueError(f"the column {name!r} is absent")
    cell = row[name]
    text = "" if cell is None else str(cell).strip()
    if not isinstance(cell, str) and text in ("nan", "NaN", "NaT", "<NA>"):
        text = rules.get("nan_level", "")  # pandas reads a level such as NA as NaN
    if text in rules["missing"]:
        return math.nan
    if kind == "category":
        value = find_level(text, rules)
    elif kind == "boolean":
        value = rules["words"].get(text.lower(), parse_number(text))
        value = value if value in (0, 1) else math.inf
    elif kind == "number":
        # In a column with decimal commas, fitpath reads the text 1.234 as 1234.
        is_ambiguous = rules["has_decimal_comma"] and isinstance(cell, str) and "." in text
        value = math.inf if is_ambiguous else parse_number(text)
    else:
        value = parse_days(f"1970-01-01 {text}" if kind == "time" else text)
    if math.isinf(value):
        expected = "a typed number" if rules.get("has_decimal_comma") else EXPECTED_CELLS[kind]
        raise ValueError(f"the column {name!r} needs {expected}, not {cell!r}")
    return value


def parse_number(text: str) -> float:
    """Return the plain number in `text`, or infinity."""
    return float(text) if re.fullmatch(NUMBER_PATTERN, text) else math.inf


def parse_days(text: str) -> float:
    """Return the ISO 8601 date in `text` as days since 1970, or infinity."""
    if not re.fullmatch(DATE_PATTERN, text):
        return math.inf
    try:
        return (datetime.fromisoformat(text) - datetime(1970, 1, 1)) / timedelta(days=1)
    except ValueError:
        return math.inf


def find_level(text: str, rules: Mapping[str, Any]) -> float:
    """Return the index of the level `text`, -1 if it is unseen, or infinity if that is unclear."""
    for spelling in (text, normalize("NFC", text).replace("\xa0", " ")):
        if spelling in rules["levels"]:
            return float(rules["levels"][spelling])
    if re.fullmatch(CODE_PATTERN, text):
        return -1.0
    if math.isfinite(value := parse_number(text)):
        return float(rules["numeric_levels"].get(value, -1))
    if rules["has_formats"] and not text.strip(FORMAT_CHARACTERS):
        return math.inf
    folded = " ".join(normalize("NFKC", text).casefold().split()).removesuffix(".")
    return float(rules["folded_levels"].get(folded, -1))


def find_bin(edges: Sequence[float], value: float) -> int:
    """Return the number of the ascending `edges` that are below `value`."""
    return bisect_left(edges, value)


def evaluate_tree(tree: Any, features: Sequence[float]) -> float:
    """Evaluate `tree`: a leaf's value, or [feature, test, missing_fraction, left, right]."""
    while isinstance(tree, list):
        feature, test, fraction, left, right = tree
        value = features[feature]
        if not math.isnan(value):
            tree = left if (value in test if isinstance(test, list) else value <= test) else right
        elif fraction in (0, 1):
            tree = left if fraction else right
        else:
            left_part = fraction * evaluate_tree(left, features)
            return float(left_part + (1 - fraction) * evaluate_tree(right, features))
    return float(tree)


def compute_tree_sum(trees: Sequence[Any], *features: float) -> float:
    """Return the sum of `trees`."""
    return math.fsum(evaluate_tree(tree, features) for tree in trees)


def compute_tree_median(weighted_trees: Sequence[Any], *features: float) -> float:
    """Return the smallest result whose cumulative weight is at least half of the total."""
    results = sorted((evaluate_tree(tree, features), weight) for tree, weight in weighted_trees)
    total, cumulative, index = sum(weight for _, weight in results), 0, -1
    while 2 * cumulative < total:
        index += 1
        cumulative += results[index][1]
    return results[index][0]


def raise_error(message: str, value: float) -> float:
    """Raise ValueError with `message`, followed by `value`."""
    raise ValueError(f"{message}{value}")


def load_table(text: str) -> Any:
    """Parse the JSON `text`, which loads far faster than a Python literal of the same size."""
    return json.loads(text)
