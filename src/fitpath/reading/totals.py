"""Detecting the total rows of a spreadsheet, one of which would outweigh the whole table."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from fitpath.inference.arrays import Floats, Ints, Mask
from fitpath.inference.cells import is_text
from fitpath.inference.columns import Column
from fitpath.inference.parse import parse_cells
from fitpath.inference.text import UNREADABLE, parse_number
from fitpath.reading.blocks import Block, Source

MAX_SUMMARY_ROWS = 8  # at each end of a table

_SUM_LABEL = re.compile(r"(grand )?totals?|sum|summe|gesamt|합계|총계|총합계")
_STATISTICS: dict[str, Callable[[Floats], Any]] = {
    **dict.fromkeys(("average", "avg", "mean", "mittelwert", "평균"), np.mean),
    **dict.fromkeys(("min", "minimum", "최소"), np.min),
    **dict.fromkeys(("max", "maximum", "최대"), np.max),
    "median": np.median,
}
_SUBTOTAL_LABEL = r"\b(sub)?totals?\b|summe\b|ergebnis|소계|합계|총계|요약"
_MAX_LABEL_COLUMNS = 5
_MAX_VERIFIED_COLUMNS = 16  # bounds the memory for verifying a labelled total
_RELATIVE_TOLERANCE = 1e-3  # a total of unrounded values differs from that of the rounded cells


def get_total_label(cells: Sequence[str]) -> str:
    """Return the first filled one of a row's `cells` in lower case, if it names a statistic."""
    label = next(filter(None, cells), "").lower().rstrip(":")
    return label if _SUM_LABEL.fullmatch(label) or label in _STATISTICS else ""


class EdgeRows:
    """The first and last rows of a source, where labelled totals are looked for."""

    def __init__(self) -> None:
        self._head: list[tuple[Block, int]] = []
        self._tail: list[tuple[Block, int]] = []

    def update(self, block: Block) -> None:
        """Take the source's next `block` into account."""
        rows = range(len(block))
        self._head += [(block, row) for row in rows[: MAX_SUMMARY_ROWS - len(self._head)]]
        self._tail += [(block, row) for row in rows[-MAX_SUMMARY_ROWS:]]
        del self._tail[:-MAX_SUMMARY_ROWS]

    def find_totals(self, source: Source) -> list[int]:
        """Return the lines of `source` that are labelled as a statistic and also equal it.

        The label alone proves nothing: Average is also a grade, and Total a company.
        """
        rows = _list_labelled_rows(self._head) | _list_labelled_rows(reversed(self._tail))
        indices = {j for cells in rows.values() for j, cell in enumerate(cells) if _is_number(cell)}
        columns = _read_numbers(source, sorted(indices)[:_MAX_VERIFIED_COLUMNS], list(rows))

        def is_total(line: int) -> bool:
            pairs = [(parse_number(rows[line][j], mark), x) for j, (mark, x) in columns.items()]
            pairs = [(value, parts) for value, parts in pairs if value != UNREADABLE]
            statistic = _STATISTICS.get(get_total_label(rows[line]))
            if statistic is None:
                return any(_is_sum(value, parts) for value, parts in pairs)
            return bool(pairs) and all(
                len(parts) >= 5 and abs(value - statistic(parts)) <= 0.05 * parts.std()
                for value, parts in pairs
            )

        return sorted(filter(is_total, rows))


def _list_labelled_rows(rows: Iterable[tuple[Block, int]]) -> dict[int, list[str]]:
    """Return the cells, by line, of the leading `rows` that have a total's label."""
    labelled = {}
    for block, row in rows:
        if not get_total_label(cells := block.list_row(row)):
            break
        labelled[int(block.lines[row])] = cells
    return labelled


def _is_number(cell: str) -> bool:
    return any(parse_number(cell, mark) != UNREADABLE for mark in ".,")


def _read_numbers(
    source: Source, indices: list[int], excluded_lines: list[int]
) -> dict[int, tuple[str, Floats]]:
    """For each column of `indices`: the decimal mark that parses more cells, and their values."""
    parts: dict[tuple[int, str], list[Floats]] = {(j, mark): [] for j in indices for mark in ".,"}
    for whole_block in source.iter_blocks() if indices else ():
        block = whole_block.drop_lines(excluded_lines)
        for (j, mark), column_parts in parts.items():
            values = parse_cells(block.cells[j], Column("", decimal=mark))
            column_parts.append(values[np.isfinite(values)])
    return {
        j: max(((m, np.concatenate(parts[j, m])) for m in ".,"), key=lambda pair: len(pair[1]))
        for j in indices
    }


def _is_sum(value: float, parts: Floats) -> bool:
    """The `parts` may be only some of the rows, or may count twice through their subtotals."""
    if np.count_nonzero(parts) < 2:
        return False
    total = parts.sum()
    is_equal = _is_close(value, total) or _is_close(2 * value, total)
    return bool(is_equal or value > np.abs(parts).sum())


def find_subtotal_labels(block: Block) -> Mask:
    """Mark the rows of `block` that have a word such as Subtotal in one of their first cells."""
    is_labelled = np.zeros(len(block), bool)
    for index, cells in enumerate(block.cells[:_MAX_LABEL_COLUMNS]):
        if is_text(cells) and not block.is_numeric(index):
            distinct = cells.unique()
            is_label = pc.match_substring_regex(distinct, _SUBTOTAL_LABEL, ignore_case=True)
            if len(labels := distinct.filter(is_label)):
                is_labelled |= np.asarray(pc.is_in(cells, labels))
    return is_labelled


@np.errstate(all="ignore")
def find_summed_rows(y: Floats, is_labelled: Mask) -> Mask:
    """Mark the rows whose target `y` is a subtotal or, at either end, the grand total.

    Only the rows marked in `is_labelled` can be subtotals.
    """
    is_summed = np.zeros(len(y), bool)
    is_summed[_find_subtotals(y, np.flatnonzero(is_labelled))] = True
    rows = np.flatnonzero(~is_summed)
    values = y[rows]
    # Other statistics may follow the grand total, so it need not be the last row.
    for index, parts in ((0, values[1:]), *((end, values[:end]) for end in (-1, -2, -3))):
        if np.count_nonzero(parts) >= 5 and _is_close(total := values[index], parts.sum()):
            largest_fraction = np.abs(parts).max() / abs(total or np.nan)
            is_doubling = abs(largest_fraction - 0.5) <= 0.005  # 1, 2, 4, 8, ...
            is_summed[rows[index]] = largest_fraction < 1 and not is_doubling
    return is_summed


def _find_subtotals(y: Floats, labelled: Ints) -> Ints:
    """All but a grand total must add up, because a level called Total may do so by chance."""
    if not len(labelled):
        return labelled
    sums, starts = np.append(0, np.cumsum(y)), np.append(0, labelled + 1)[:-1]
    adds_up = (labelled > starts) & _is_close(y[labelled], sums[labelled] - sums[starts])
    is_informative = adds_up & (labelled > starts + 1) & (y[labelled] != 0)
    is_convincing = is_informative.sum() >= 2 and (~adds_up).sum() <= 1
    return labelled[adds_up] if is_convincing else labelled[:0]


def _is_close(value: Floats | float, total: Floats | float) -> Mask:
    return np.asarray(np.abs(value - total) <= _RELATIVE_TOLERANCE * np.abs(value))
