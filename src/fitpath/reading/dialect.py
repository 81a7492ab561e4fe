"""Detecting the separator of delimited text, and splitting its lines into cells."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

from fitpath.reading.layout import Row
from fitpath.reading.streams import MAX_LINE_BYTES
from fitpath.settings.data import SEPARATORS

_SAMPLE_CHARACTERS = 20_000
_ALIGNED_NUMBERS = re.compile(r"(?:^|\s)-?[\d.]+ {2,}-?[\d.]+\s")


def create_reader(lines: Iterable[str], separator: str, strict: bool) -> Any:
    """Return a csv.reader of `lines`. A space as `separator` stands for any run of whitespace."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    if separator == " ":
        lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
    else:  # strict mode finds an unclosed quote, but would also reject the space in "a" ,"b"
        escaped = re.escape(separator)
        quoted_cell = re.compile(rf'(?:^|(?<={escaped}))( *+"(?:[^"]++|"")*+") *+(?={escaped}|$)')
        lines = (quoted_cell.sub(r"\1", line) if '" ' in line else line for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def split_rows(lines: list[str], separator: str) -> list[Row]:
    """Split `lines` leniently, up to the first error, which reading the data will report."""
    reader, rows = create_reader(lines, separator, strict=False), []
    with suppress(csv.Error):
        for cells in reader:
            rows.append((reader.line_num, cells))
    return rows


def find_modal_width(rows: Iterable[Row]) -> tuple[int, int]:
    """Return (row count, width) for the most common width above 1 among `rows`."""
    counts = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max(((count, width) for width, count in counts.items()), default=(0, 1))


def detect_separator(lines: list[str], expected_names: Collection[str]) -> str:
    """Return the separator that splits the most `lines` into the same number of cells.

    A comma loses ties, as it may be a decimal mark. `expected_names` reveal a single column.
    """
    sample = "".join(lines)
    name_lines = [line.strip() for line in lines if any(name in line for name in expected_names)]
    if len(name_lines) == 1 and name_lines == list(expected_names) and "\t" not in sample:
        return "\t"  # a single column, whose commas are inside its cells
    candidates = [separator for separator in SEPARATORS.values() if separator in sample]
    if len(candidates) == 1 and candidates != [" "]:
        return candidates[0]
    lines = lines[: max(12, len(lines) * _SAMPLE_CHARACTERS // max(1, len(sample)))]
    scores = {separator: find_modal_width(split_rows(lines, separator)) for separator in candidates}
    space_count, space_width = scores.pop(" ", (0, 1))
    best = max(scores, key=lambda separator: scores[separator][0], default=",")
    best_count, best_width = scores.get(best, (0, 1))
    if best == "\t":  # visually aligned columns have both tabs and spaces
        is_aligned = 2 * sum(bool(_ALIGNED_NUMBERS.search(line)) for line in lines) > len(lines)
        is_space_better = space_count > best_count or (is_aligned and space_count == best_count)
        return " " if is_space_better and space_width > best_width else best
    is_single_column = any(line.strip() in expected_names for line in lines)
    return " " if space_count > max(1, 2 * best_count) and not is_single_column else best
