"""Leaving out the inputs that are uninformative, or that copy the target or a row number."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fitpath.inference.arrays import Floats
from fitpath.inference.errors import InputError
from fitpath.reading.parsed_rows import ParsedRows
from fitpath.reading.plan import Plan
from fitpath.reading.roles import Roles

_MIN_ROWS = 10  # in fewer rows, two columns may be equal by chance


def exclude_inputs(rows: ParsedRows, roles: Roles) -> Plan:
    """Return the plan of the training `rows` with the exclusions that need parsed values.

    The columns in data.features are kept, and so is at least one input.
    """
    inputs = [name for name in rows.input_names if rows.plan[name].role == "input"]
    reasons = {name: rows.accumulators[name].describe_uninformative() for name in inputs}
    if all(reasons.values()) and len(inputs) == len(rows.input_names):
        return rows.plan
    copies = {}
    for name in _find_copies(rows, roles.target, rows.vectors[roles.target]):
        is_duplicate_name = name.casefold().rpartition(".")[0] == roles.target.casefold()
        if len(rows) >= _MIN_ROWS or is_duplicate_name:
            copies[name] = "a copy of the target"
    for original, values in rows.vectors.items():
        if rows.plan[original].exclusion_reason:  # generated row numbers
            copies |= dict.fromkeys(_find_copies(rows, original, values), f"a copy of '{original}'")
    copies = {n: r for n, r in copies.items() if n in inputs and n not in roles.vectors.values()}
    if any(not reasons.get(name) and name not in copies for name in rows.input_names):
        reasons |= copies
    excluded = [name for name in inputs if reasons[name] and name not in roles.features]
    return rows.plan | {n: replace(rows.plan[n], exclusion_reason=reasons[n]) for n in excluded}


def check_counters(rows: ParsedRows, plan: Plan, roles: Roles, y: Floats) -> None:
    """Raise InputError if an input numbers the `rows` and alone separates their classes `y`."""
    inputs = [name for name, entry in plan.items() if entry.is_model_input]
    if len(inputs) < 2 or len(rows) < _MIN_ROWS:
        return
    for name in inputs:
        low, high = rows.accumulators[name].get_range()
        is_dense = len(rows) - 1 <= high - low < rows.source_row_count
        is_requested = name in roles.features or name in roles.vectors.values()
        if not is_dense or is_requested or plan[name].column.kind != "number":
            continue
        j = rows.input_names.index(name)
        values = np.concatenate([block[:, j].copy() for block in rows.buffer.iter_blocks()])
        order = np.argsort(values)
        is_counter = (values == np.floor(values)).all() and (np.diff(values[order]) > 0).all()
        class_count = len(np.unique(y))
        is_sorted_by_class = np.count_nonzero(np.diff(y[order])) == class_count - 1
        if is_counter and is_sorted_by_class and 2 * class_count <= len(rows):
            raise InputError(
                f"Column '{name}' counts the rows from {low:.0f} to {high:.0f}, and alone "
                f"separates the classes of '{roles.target}'. If it is a row number, name it in "
                "data.drop; if it is a measurement, list it with the other inputs in data.features."
            )


def _find_copies(rows: ParsedRows, original: str, values: Floats) -> Iterator[str]:
    """Yield the inputs that have the same cells as the column `original`, parsed as `values`."""
    levels = rows.accumulators[original].level_codes
    candidates = np.flatnonzero(
        [rows.accumulators[n].level_codes == levels for n in rows.input_names]
    )
    start = 0
    for block in rows.buffer.iter_blocks():
        expected = values[start : start + len(block), None]
        for row_count in (20, len(block)):  # a few rows rule out almost every column
            is_equal = block[:row_count, candidates] == expected[:row_count]
            candidates = candidates[is_equal.all(axis=0)]
        if not len(candidates):
            return
        start += len(block)
    yield from (rows.input_names[j] for j in candidates)
