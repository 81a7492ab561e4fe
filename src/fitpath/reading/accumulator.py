"""Parsing one column block by block, while accumulating its levels and statistics."""

import math
import re
from collections import Counter

import numpy as np
import pyarrow as pa

from fitpath.inference.arrays import Floats, Mask
from fitpath.inference.cells import is_number, map_distinct
from fitpath.inference.columns import Column
from fitpath.inference.dates import parse_days
from fitpath.inference.errors import InputError
from fitpath.inference.parse import describe_unreadable, parse_cells
from fitpath.inference.text import BLANK_MARKERS, normalize_text
from fitpath.reading.blocks import Block, Source, format_skip_hint

_SERIAL_EPOCH = 25_569  # a spreadsheet's serial number for 1970-01-01
_NUMBER_CODE = re.compile(r"-9|-?9{2,}(\.9+)?")
_DATE_CODES = {
    parse_days(date): date
    for date in ("9999-12-31", "1900-01-01", "1899-12-30", "1753-01-01", "0001-01-01")
}
_MIN_CODE_DISTANCE = 3  # in ranges of the column's other values


def parse_column(source: Source, block: Block, index: int, column: Column) -> Floats:
    """Return the values of column `index` of `block`: NaN if missing, infinite if unreadable."""
    cells = block.cells[index]
    if column.kind == "number":
        numbers = block.cast_column(index, column.decimal, column.missing)
        if numbers is not None:
            return parse_cells(pa.array(numbers), column) if column.missing else numbers
    values = parse_cells(cells, column)
    if column.kind == "date" and is_number(cells) and source.is_sheet:
        serials = parse_cells(cells, Column(column.name))  # dates that have lost their format
        return np.where((serials >= 10_000) & (serials < 80_000), serials - _SERIAL_EPOCH, values)
    return values


def build_cell_error(
    source: Source, block: Block, row: int, index: int, column: Column, is_training: bool
) -> InputError:
    """Return the error for the unreadable cell at `row` in column `index` of `block`."""
    line, cell = block.lines[row], block.cells[index][row].as_py()
    advice = f"{format_skip_hint(line)} If the cell means missing, add it to data.missing"
    if column.kind == "number" and re.match(r"\s*[<>≤≥]", str(cell)):
        advice = "Replace each such limit with a number"
    if is_training:
        advice += "; if the column contains labels, name it in data.categorical"
    location = source.format_location(line)
    return InputError(f"{location}, {describe_unreadable(column, cell)}. {advice}.")


class ColumnAccumulator:
    """The levels, range and missing values of `column` in the rows parsed so far."""

    def __init__(self, column: Column) -> None:
        self.column = column
        self.level_codes: dict[str, int] = {}  # by spelling, in order of first occurrence
        self.missing_count = 0
        self.low, self.high = math.inf, -math.inf  # without the values in `_code_counts`
        self._level_counts = np.zeros(0, int)
        self._code_counts = Counter[float]()  # of extreme values that may be missing-value codes

    def encode_levels(self, block: Block, index: int, keep: Mask) -> Floats:
        """Return the codes of the rows `keep` in column `index` of `block`, adding new levels."""
        cells = block.cells[index] if keep.all() else block.cells[index].filter(keep)

        def encode(cell: str) -> float:
            return self.level_codes.setdefault(normalize_text(cell), len(self.level_codes))

        return map_distinct(cells, encode, self.column.missing, BLANK_MARKERS)

    def update(self, values: Floats) -> None:
        """Add `values`, which are finite or NaN, to the statistics."""
        is_missing = np.isnan(values)
        if missing_count := int(np.count_nonzero(is_missing)):
            self.missing_count += missing_count
            values = values[~is_missing]
        if self.column.kind == "category":
            counts = np.bincount(values.astype(np.intp), minlength=len(self.level_codes))
            counts[: len(self._level_counts)] += self._level_counts
            self._level_counts = counts
        while len(values):
            low, high = float(values.min()), float(values.max())
            if not (codes := [value for value in (low, high) if self._format_code(value)]):
                self.low, self.high = min(self.low, low), max(self.high, high)
                break
            is_code = values == codes[0]
            self._code_counts[codes[0]] += int(is_code.sum())
            values = values[~is_code]

    def count_levels(self) -> dict[str, int]:
        """Return the number of rows for each spelling."""
        return dict(zip(self.level_codes, self._level_counts.tolist(), strict=True))

    def find_missing_codes(self) -> tuple[str, ...]:
        """Return the codes such as -999 that repeat, and lie far outside the other values."""
        if self.low >= self.high:
            return ()
        codes = []
        for value, count in sorted(self._code_counts.items()):
            distance = max(self.low - value, value - self.high)
            is_far = distance > _MIN_CODE_DISTANCE * (self.high - self.low)
            is_only_negative = self.column.kind == "number" and value <= -99 and self.low >= 0
            if count > 1 and (is_far or is_only_negative):
                codes.append(self._format_code(value))
        return tuple(dict.fromkeys(codes))

    def get_range(self) -> tuple[float, float]:
        """Return the smallest and the largest value; (inf, -inf) if there is none."""
        return min([self.low, *self._code_counts]), max([self.high, *self._code_counts])

    def describe_uninformative(self) -> str:
        """Return 'empty', 'constant' or ''. A constant with missing values still marks those."""
        low, high = self.get_range()
        if low > high:
            return "empty"
        return "constant" if low == high and not self.missing_count else ""

    def _format_code(self, value: float) -> str:
        if self.column.kind == "date":
            return _DATE_CODES.get(math.floor(value), "")
        written = repr(value).removesuffix(".0")
        return written if self.column.kind == "number" and _NUMBER_CODE.fullmatch(written) else ""
