"""Finding the header and the columns of a text file or a sheet, from its first rows."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

from fitpath.inference.errors import InputError
from fitpath.inference.parse import normalize_name
from fitpath.inference.text import MISSING_MARKERS

HEAD_ROW_COUNT = 100
NUMERIC_CELL = re.compile(r"[-+\u2212($€£¥₩.,]*\d[-+\d.,:/\s'%)eETZ]*")  # also dates and times
_MAX_SUBHEADER_ROWS = 3

type Row = tuple[int, list[str]]  # a line number, and the cells of the row on that line


@dataclass(frozen=True)
class Layout:
    """The position of a table in a file."""

    line: int  # the header's line number; without a header, the line before the first row
    header: list[str]  # the header's cells; empty without a header
    indices: list[int]  # of the table's columns among a row's cells
    names: list[str]
    are_names_values: bool  # whether data cells can equal column names, as in a table of rankings


def count_head_rows(header: str) -> int:
    """Return how many leading rows `find_layout` needs under the setting `header`."""
    return HEAD_ROW_COUNT + (int(header) if header.isdigit() else 0)


def find_layout(
    file_name: str, head: Sequence[Row], header: str, expected_names: Collection[str]
) -> Layout:
    """Find the layout from a file's first rows `head` and the setting `header`.

    `expected_names` are names that the header should contain.
    """
    rows = [(line, list(map(str.strip, cells))) for line, cells in head]
    rows = [(line, cells) for line, cells in rows if any(cells)]
    if not rows:
        raise InputError(f"{file_name} is empty.")
    if header == "auto":
        start, has_header = _find_header(file_name, rows, expected_names)
    elif header.isdigit() and header != "0":
        start, has_header = sum(line < int(header) for line, _ in rows), True
        if start == len(rows):
            raise InputError(f"{file_name} has nothing on line {header}: check data.header.")
    else:
        start, has_header = 0, False
    line, first = rows[start]
    if not has_header:
        return Layout(line - 1, [], [*range(len(first))], [*map(str, range(len(first)))], False)

    indices = [j for j in range(len(first)) if any(any(row[j : j + 1]) for _, row in rows[start:])]
    names = deduplicate_names(first[j] or j for j in indices)
    if header == "auto":
        _check_subheaders(file_name, line, rows[start + 1 :])
        if start and rows[start - 1][0] == line - 1:
            joined = _join_header_rows(rows[start - 1][1], first, expected_names)
            joined_names = deduplicate_names(joined[j] or j for j in indices)
            # A stored model or a setting may name the second of two equal names as x.1.
            numbered = set(names).difference(joined_names, map(normalize_name, first))
            names = joined_names if numbered.isdisjoint(expected_names) else names
    body_cells = [cell for _, row in rows[start + 1 :] for cell in row[:50] if cell]
    name_count = sum(map(set(first).__contains__, body_cells))
    return Layout(line, first, indices, names, 2 * name_count > len(body_cells))


def deduplicate_names(header: Iterable[object]) -> list[str]:
    """Normalize the names in `header`, and number the repeated ones as pandas does: x, x.1."""
    names = [normalize_name(name) for name in header]
    taken, counts = set(names), Counter[str]()
    for index, name in enumerate(names):
        while counts[name] and names[index] in taken:
            names[index] = f"{name}.{counts[name]}"
            counts[name] += names[index] in taken
        counts[name] += 1
        taken.add(names[index])
    return names


def _join_header_rows(upper: list[str], lower: list[str], expected: Collection[str]) -> list[str]:
    """Prefix each repeated name of `lower` with the group name that spans it in `upper`."""
    upper = (upper + [""] * len(lower))[: len(lower)]
    groups = [*upper]
    for j in range(1, len(groups)):  # a merged cell has its text in its first column
        groups[j] = groups[j] or groups[j - 1]
    if len(set(groups)) < 2:  # a title
        return lower
    counts = Counter(lower)
    joined = [normalize_name(f"{group} {name}") for group, name in zip(groups, lower, strict=True)]
    return [
        full_name if name and (counts[name] > 1 or full_name in expected) else name
        for name, full_name in zip(lower, joined, strict=True)
    ]


def _check_subheaders(file_name: str, header_line: int, body: Sequence[Row]) -> None:
    """Reject leading rows that describe the columns, as the exports of survey tools have."""
    data = [cells for _, cells in body[_MAX_SUBHEADER_ROWS:]]
    if len(data) < 20:
        return
    width = min(50, *map(len, data))
    levels = {j: {cells[j] for _, cells in body[_MAX_SUBHEADER_ROWS:]} for j in range(width)}
    levels = {j: values for j, values in levels.items() if 1 < len(values) <= len(data) / 5}

    def is_subheader(row: Row) -> bool:
        cells = row[1]
        if len(cells) < width or any(map(NUMERIC_CELL.fullmatch, cells)):
            return False
        is_novel = [cells[j] not in (*levels[j], *MISSING_MARKERS) for j in levels]
        return len(is_novel) >= 2 and all(is_novel)

    subheaders = list(takewhile(is_subheader, body[:_MAX_SUBHEADER_ROWS]))
    # Equal rows are the first group of a sorted table.
    if subheaders and len({cells[min(levels)] for _, cells in subheaders}) == len(subheaders):
        lines = ",".join(str(line) for line, _ in subheaders)
        raise InputError(
            f"{file_name}, line {lines} ('{subheaders[0][1][0][:40]}', ...) could be further "
            f"header rows or data. Say which with data.skip_lines=[{lines}] or "
            f"data.header={header_line}."
        )


def _find_header(
    file_name: str, rows: Sequence[Row], expected_names: Collection[str]
) -> tuple[int, bool]:
    """Return the index of the table's first row in `rows`, and whether that row is a header."""
    widths = [sum(map(bool, cells)) for _, cells in rows]
    wide_rows = [i for i, width in enumerate(widths) if 2 * width > max(widths)]
    # Unnamed columns are called 0, 1, ..., which could also be values.
    names = {n.casefold() for n in expected_names if not (n.isdecimal() and int(n) < max(widths))}

    def count_matches(i: int) -> int:
        return len(names.intersection(normalize_name(cell).casefold() for cell in rows[i][1]))

    match_counts: list[int] = []
    for i in wide_rows[:12]:
        match_counts.append(count_matches(i))
        if match_counts[-1] == len(names):
            break
    has_match = max(match_counts) > 0
    start = wide_rows[match_counts.index(max(match_counts))]

    sample = [cells for _, cells in rows[start:][-9:]]
    numeric = [j for j in range(min(50, len(sample[-1]))) if _is_mostly_numeric(sample, j)]

    def list_numeric_flags(i: int) -> list[bool]:
        """For each numeric column in which row `i` has a value, whether that is a number."""
        cells = [c for j in numeric for c in rows[i][1][j : j + 1] if c not in MISSING_MARKERS]
        return [bool(NUMERIC_CELL.fullmatch(cell)) for cell in cells]

    def is_caption(i: int) -> bool:
        """A row above the header has empty or repeated cells, or an empty line below it."""
        distinct_count = len(set(filter(None, rows[i][1])))
        return distinct_count < widths[i + 1] or rows[i + 1][0] > rows[i][0] + 1

    while start + 2 < len(rows) and (flags := list_numeric_flags(start + 1)) and not any(flags):
        if not is_caption(start) or (has_match and not count_matches(start + 1)):
            break
        start += 1
    flags = list_numeric_flags(start)
    if has_match or not flags or not all(flags):
        return start, True
    return _classify_numeric_row(file_name, rows, start)


def _classify_numeric_row(file_name: str, rows: Sequence[Row], start: int) -> tuple[int, bool]:
    """Finish `_find_header` when the row at `start` has numbers in all numeric columns."""
    line, first = rows[start]
    if start and rows[start - 1][0] == line - 1 and len(rows[start - 1][1]) == len(first) == 2:
        return start - 1, True  # a header with one of its two names empty resembles a title
    if first == [str(j) for j in range(len(first))] and len(first) > 2:
        return start, True
    labels = [
        (j, cell) for j, cell in enumerate(first) if cell and not NUMERIC_CELL.fullmatch(cell)
    ]
    recurs = any([cell] == row[j : j + 1] for j, cell in labels for _, row in rows[start + 1 :])
    if not labels or recurs or len(rows) == 1:
        return start, False
    years = [cell for cell in first if NUMERIC_CELL.fullmatch(cell)]
    if len(years) > 2 and all(a < b and len(a) == len(b) >= 3 for a, b in pairwise(years)):
        return start, True
    raise InputError(
        f"{file_name}, line {line} ({', '.join(first[:4])}) could contain column names or values. "
        f"Say which with data.header={line} or data.header=none."
    )


def _is_mostly_numeric(rows: Sequence[list[str]], index: int) -> bool:
    cells = [cell for row in rows for cell in row[index : index + 1] if cell not in MISSING_MARKERS]
    return 2 * sum(bool(NUMERIC_CELL.fullmatch(cell)) for cell in cells) >= max(1, len(cells))
