"""The graph of an encoding: from parsed cells to features, and to `outside_range`."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fitpath.export.graph import Node, apply, clip, fill_missing, look_up, to_node, where
from fitpath.inference.columns import Column
from fitpath.inference.encoding import (
    CALENDAR_SIZES,
    RESERVED_SLOTS,
    UNKNOWN,
    Encoding,
    NumericEncoding,
)
from fitpath.inference.parse import list_missing_codes
from fitpath.inference.raw_encodings import TreeEncoding


class RawRow:
    """The `cells` of one row of a raw matrix. The members of a blend share them, and the slots."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.cells = [_describe_cell(index, column) for index, column in enumerate(columns)]
        self._slots: dict[tuple[int, str], Node] = {}

    def get_slot(self, column: int, part: str = "") -> Node:
        """Return the equivalent of `compute_level_slots` for the cell at index `column`."""
        if (column, part) not in self._slots:
            cell = self.cells[column]
            code = _describe_calendar_part(cell, part) if part else cell
            self._slots[column, part] = fill_missing(cell, 0, code + RESERVED_SLOTS)
        return self._slots[column, part]


def describe_features(encoding: Encoding, row: RawRow) -> list[Node]:
    """Return the equivalent of `encoding.apply`: one node for each feature."""
    numbers, is_for_trees = encoding.numbers, isinstance(encoding, TreeEncoding)
    features = [
        _describe_number(numbers, index, row, math.nan if is_for_trees else numbers.means[index])
        for index in range(len(numbers.columns))
    ]
    if not is_for_trees:
        features += [fill_missing(row.cells[j], 1, 0) for j in numbers.columns[numbers.flagged]]
    for group in encoding.categories:
        slot, slots = row.get_slot(group.column, group.part), np.arange(len(group.indices))
        if is_for_trees:
            is_ordered = group.part or group.is_cumulative
            is_known = slots >= RESERVED_SLOTS if is_ordered else group.is_seen
            features.append(look_up(slot, np.where(is_known, slots, np.nan)))
            continue
        for index, frequency in enumerate(group.frequencies):
            is_set = index <= group.indices if group.is_cumulative else index == group.indices
            features.append(look_up(slot, np.where(group.indices == UNKNOWN, frequency, is_set)))
    return features


def describe_outside_cells(encoding: Encoding, row: RawRow) -> Iterator[Node]:
    """Yield the equivalent of `encoding.find_outside_cells`: 1 or 0 for each used column."""
    numbers = encoding.numbers
    flags: dict[int, Node] = {}
    for index, column in enumerate(numbers.columns.tolist()):
        cell, (low, high) = row.cells[column], numbers.expected_ranges[:, index].tolist()
        flag = to_node(low > high)  # the range is empty if training had no values
        if low <= high:
            flag = where(cell > high, 1, flag) if high < math.inf else flag
            flag = where(cell < low, 1, flag) if low > -math.inf else flag
        flags[column] = fill_missing(cell, index not in numbers.expected_missing, flag)
    for group in encoding.categories:
        if not group.part:
            flags[group.column] = look_up(row.get_slot(group.column), ~group.is_seen)
    return (flag for column, flag in flags.items() if column not in encoding.unused_columns)


def _describe_cell(index: int, column: Column) -> Node:
    cell = value = Node("input", data=index)
    compared = apply("floor", cell) if column.kind == "date" else cell
    for code in list_missing_codes(column):
        value = where(apply("equal", compared, code), math.nan, value)
    return value


def _describe_number(numbers: NumericEncoding, index: int, row: RawRow, fill: float) -> Node:
    cell = row.cells[numbers.columns[index]]
    value = clip(cell, *numbers.bounds[:, index])
    if not math.isnan(shift := numbers.log_shifts[index]):
        value = apply("log", value + shift)
    return cell if value is cell and math.isnan(fill) else fill_missing(cell, fill, value)


def _describe_calendar_part(days: Node, part: str) -> Node:
    hours = apply("floor", days * 24 + 1e-6)
    if part == "hour":
        count = hours
    elif part == "weekday":
        count = _floor_divide(hours, 24) + 3  # 1 January 1970 was a Thursday
    else:
        count = _describe_month(_floor_divide(hours, 24))
    return _compute_remainder(count, CALENDAR_SIZES[part])


def _describe_month(days: Node) -> Node:
    """The month from 2 (March) to 13 (February), in arithmetic that every dialect has."""
    # Counted from 1 March of year 0, a leap day is the last of its year, century and 400 years.
    day_of_century = _floor_divide(_compute_remainder((days + 719_468) * 4 + 3, 146_097), 4)
    day_of_year = _floor_divide(_compute_remainder(day_of_century * 4 + 3, 1461), 4)
    return _floor_divide(day_of_year * 5 + 2, 153) + 2


def _floor_divide(value: Node, divisor: int) -> Node:
    return apply("floor", value / divisor)


def _compute_remainder(value: Node, divisor: int) -> Node:
    return value - _floor_divide(value, divisor) * divisor
