"""Inferring whether a column's decimal mark is a point or a comma."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import pyarrow.compute as pc

from fitpath.inference.cells import Cells, get_bytes, is_text, list_texts, mask_markers
from fitpath.inference.columns import Column
from fitpath.inference.text import parse_number
from fitpath.reading.date_formats import FormatAmbiguity

DECIMAL_MARKS = {"point": ".", ".": ".", "comma": ",", ",": ","}

# These patterns are valid both for Python and for Arrow. They allow a sign, a currency and a unit.
_PREFIX = r"^[^0-9A-Za-z.,]*(?:[A-Z]{3} +[-(]?)?"
_SUFFIX = r"(?:[^0-9.,][^0-9]*)?$"
_GROUP_CHARACTERS = "0-9 '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\u202f\u2009"
_AMBIGUOUS = re.compile(rf"{_PREFIX}[1-9][0-9]{{0,2}}[.,][0-9]{{3}}{_SUFFIX}")
_USES_MARK = {
    mark: re.compile(
        rf"{_PREFIX}(?:(?:[0-9][{_GROUP_CHARACTERS}{other}]*)?[{mark}][0-9]+(?:[eE][-+]?[0-9]+)?"
        rf"|[0-9]{{1,3}}(?:[{other}][0-9]{{2,3}})+[{other}][0-9]{{3}}){_SUFFIX}"
    )
    for mark, other in (".,", ",.")
}


def has_marks(cells: Cells) -> bool:
    """Return whether `cells` are text that contains a point or a comma."""
    return is_text(cells) and (b"." in (data := get_bytes(cells)) or b"," in data)


class MarkEvidence:
    """What a column's cells prove about its decimal mark.

    One decisive cell is enough: a cell that contradicts it is unreadable, wherever it stands.
    """

    def __init__(self) -> None:
        self.mark = ""  # empty until a decisive cell has been seen
        self.ambiguous_cells: dict[str, str] = {}  # such as 1.234, by the mark that it contains

    def update(self, cells: Cells, markers: Sequence[str]) -> None:
        """Take `cells` into account, except for the missing-value `markers`."""
        if self.mark or not has_marks(cells):
            return
        if markers:
            cells = mask_markers(cells, markers)
        # Arrow compiles a pattern in each call, which would dominate on a wide table.
        head = [c[:100] for c in list_texts(cells[:10]) if not _AMBIGUOUS.match(c[:100])]
        votes = Counter(mark for mark in ".," for cell in head if _USES_MARK[mark].match(cell))
        if not votes:
            is_ambiguous = pc.match_substring_regex(cells, _AMBIGUOUS.pattern)
            ambiguous, others = cells.filter(is_ambiguous), cells.filter(pc.invert(is_ambiguous))
            for mark, pattern in _USES_MARK.items():
                votes[mark] = pc.match_substring_regex(others, pattern.pattern).true_count
                examples = ambiguous.filter(pc.match_substring(ambiguous, mark))
                if len(examples):
                    self.ambiguous_cells.setdefault(mark, list_texts(examples[:1])[0])
        self.mark = max(".,", key=votes.__getitem__) if votes.total() else ""


def infer_decimal_mark(
    column: Column,
    evidence: MarkEvidence,
    file_marks: set[str],
    separator: str,
    expects_comma: bool,
) -> Column | FormatAmbiguity:
    """Return `column` with its decimal mark, which on entry is that of the training file, if any.

    The column's own `evidence` comes first, then `file_marks`, which other columns prove. Without
    either, a point is assumed, unless the caller `expects_comma`.
    """
    point_cell, comma_cell = (evidence.ambiguous_cells.get(mark, "") for mark in ".,")
    mark = evidence.mark or (min(file_marks) if len(file_marks) == 1 else "")
    if evidence.mark or not (point_cell or comma_cell):
        # An assumed point is not stored, so that it cannot resolve another file's ambiguity.
        return replace(column, decimal=mark if expects_comma or mark == "," else "")
    if mark:
        is_resolved = not (comma_cell and column.decimal == "," != mark)
    elif column.decimal:
        # Between commas, 1.250 may come from a program as well as be in the training file's style.
        mark, is_resolved = column.decimal, not (point_cell and separator == column.decimal == ",")
    else:
        suggests_comma = point_cell.endswith("€") or (comma_cell and separator not in ("", ","))
        mark, is_resolved = ".", not (expects_comma or file_marks or suggests_comma)
    if is_resolved:
        return replace(column, decimal=mark if expects_comma or comma_cell or mark == "," else "")
    cell = point_cell or comma_cell
    point, comma = (f"{parse_number(cell.removesuffix(column.unit).strip(), m):g}" for m in ".,")
    return FormatAmbiguity(
        cell, f"Set data.decimal=point for {point}, or data.decimal=comma for {comma}."
    )
