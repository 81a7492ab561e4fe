"""Reading a table from an Excel or OpenDocument workbook."""

import io
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from datetime import time, timedelta
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from fitpath.inference.cells import Cells, format_typed_cell
from fitpath.inference.errors import InputError, format_suggestion
from fitpath.inference.parse import normalize_name
from fitpath.reading.blocks import Block, Options, Source
from fitpath.reading.layout import HEAD_ROW_COUNT, count_head_rows, find_layout
from fitpath.reading.rows import iter_data_rows
from fitpath.reading.sheet_extents import find_sparse_sheets


class _Merge(NamedTuple):
    top: int
    bottom: int
    column: int


def open_workbook(
    file_name: str, content: bytes, options: Options, expected_names: Collection[str]
) -> Source:
    """Open the workbook `content`. `expected_names` help to find the sheet and its header."""
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
            names = _list_candidates(workbook, file_name, str(options.sheet))
            problems = find_sparse_sheets(content, names)
            sheets = [_load_sheet(workbook, name) for name in names if name not in problems]
            sheet, match_count, alternatives = _choose_sheet(sheets, expected_names)
            if sheet is None or (problems and not match_count):
                raise InputError(f"{file_name}: {' '.join(problems.values()) or 'it is empty.'}")
            rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            merges = _list_vertical_merges(sheet)
            is_only_sheet = len(workbook.sheet_names) == 1
    except CalamineError as error:
        raise InputError(f"{file_name} is not a workbook that can be read: {error}") from None
    name = file_name if is_only_sheet else f"{file_name} (sheet '{sheet.name}')"
    header = str(options.header)
    texts = [list(map(_format_cell, row)) for row in rows[: count_head_rows(header)]]
    _fill_merges(texts, merges)
    head = [row for row in enumerate(texts, 1) if row[0] not in options.skip_lines]
    layout = find_layout(name, head, header, expected_names)
    merges = [merge for merge in merges if merge.top >= layout.line]  # others hold column names
    _fill_merges(rows, merges)

    def read() -> Iterator[Block]:
        lines = [n for n in range(layout.line + 1, len(rows) + 1) if n not in options.skip_lines]
        columns = zip(*(rows[line - 1] for line in lines), strict=True)
        blocks = [Block(list(map(_convert_column, columns)), np.array(lines))] if lines else []
        return iter_data_rows(blocks, layout, source)

    source = Source(name, layout.names, read)
    merge_counts = Counter(merge.column for merge in merges)
    merged = [n for n, j in zip(layout.names, layout.indices, strict=True) if merge_counts[j] > 1]
    if merged:
        source.add_note(
            f"Merged cells of {', '.join(map(repr, merged))} were repeated down their rows. If "
            "such rows have one outcome, train with validation=group."
        )
    if not is_only_sheet:
        others = ", ".join(map(repr, alternatives))
        others = f", and not {others}, with the same names" if others else ""
        source.add_note(f"Read the sheet '{sheet.name}' of {file_name}{others} (data.sheet).")
    for problem in problems.values():
        source.add_note(problem)
    return source


def _list_candidates(workbook: CalamineWorkbook, file_name: str, requested: str) -> list[str]:
    names = workbook.sheet_names
    if requested == "auto":
        visible = [
            s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible
        ]
        return visible or names
    if requested in names:
        return [requested]
    if requested.isdecimal() and 1 <= int(requested) <= len(names):
        return [names[int(requested) - 1]]
    hint = format_suggestion(requested, names)
    raise InputError(f"{file_name} has no sheet '{requested}'. {hint}")


def _load_sheet(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # OpenDocument
        return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _choose_sheet(
    sheets: Sequence[CalamineSheet], expected_names: Collection[str]
) -> tuple[CalamineSheet | None, int, list[str]]:
    """Return the first sheet with the most expected names in a row, their count, and its ties."""
    if not sheets:
        return None, 0, []
    expected = {name.casefold() for name in expected_names}

    def count_matches(sheet: CalamineSheet) -> int:
        rows = sheet.to_python(nrows=HEAD_ROW_COUNT)
        names = ({normalize_name(_format_cell(cell)).casefold() for cell in row} for row in rows)
        return max((len(row_names & expected) for row_names in names), default=0)

    counts = [count_matches(sheet) for sheet in sheets]
    best_count = max(counts)
    tied = [sheet for sheet, count in zip(sheets, counts, strict=True) if count == best_count]
    # A single name also occurs in a summary or a data dictionary, but such sheets are small.
    sizes = [sheet.height * sheet.width if best_count < 2 else 0 for sheet in tied]
    chosen = next(s for s, size in zip(tied, sizes, strict=True) if 10 * size >= max(sizes))
    return chosen, best_count, [s.name for s in tied if s is not chosen and best_count]


def _list_vertical_merges(sheet: CalamineSheet) -> list[_Merge]:
    """A cell that is merged only horizontally is a title or a group name."""
    try:
        ranges = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        return []
    return [_Merge(top, bottom, left) for (top, left), (bottom, _) in ranges if bottom > top]


def _fill_merges(rows: list[list[Any]], merges: list[_Merge]) -> None:
    for top, bottom, column in merges:
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]


def _format_cell(cell: object) -> str:
    """An error such as #DIV/0! becomes the text that it has in a CSV file."""
    return cell.value if isinstance(cell, CellError) else format_typed_cell(cell)


def _convert_column(cells: Sequence[Any]) -> Cells:
    if any(type(cell) is time for cell in cells):  # a duration under a day may be stored as a time
        cells = [_format_duration(cell) if type(cell) is timedelta else cell for cell in cells]
    cells = [cell.total_seconds() if type(cell) is timedelta else cell for cell in cells]
    if not all(type(cell) in (float, int) or cell == "" for cell in cells):
        return pa.array([_format_cell(cell) or None for cell in cells], pa.string())
    numbers = pa.array([None if cell == "" else float(cell) for cell in cells], pa.float64())
    try:  # a sheet stores every number as a float, but displays the identifier 1001 as an integer
        return numbers.cast(pa.int64())
    except pa.ArrowInvalid:
        return numbers


def _format_duration(duration: timedelta) -> str:
    minutes, seconds = divmod(duration.total_seconds(), 60)
    return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
