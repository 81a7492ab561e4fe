"""Separating a table's data rows from empty rows, titles, notes and repeated headers."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fitpath.inference.arrays import Mask
from fitpath.inference.cells import Cells, is_text, list_texts
from fitpath.inference.errors import InputError
from fitpath.reading.blocks import Block, Source, format_skip_hint
from fitpath.reading.layout import NUMERIC_CELL, Layout
from fitpath.reading.totals import get_total_label

_MAX_TRAILING_NOTES = 100
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]?$)")  # but not a spreadsheet error such as #REF!


@dataclass(frozen=True)
class _RowTypes:
    is_empty: Mask
    is_single_cell: Mask  # only the first cell is filled
    is_header: Mask


def iter_data_rows(
    raw_blocks: Iterable[Block], layout: Layout, source: Source, blank_lines: Collection[int] = ()
) -> Iterator[Block]:
    """Yield the data rows and columns of `raw_blocks`, whatever the boundaries between those.

    If `source.keeps_empty_rows`, empty rows before the last data row are yielded too, except for
    `blank_lines`, which have not even a separator.
    """
    header = [layout.header[index] for index in layout.indices] if layout.header else []
    order = list(range(len(layout.indices)))
    pending: Block | None = None  # trailing rows, whose meaning depends on the rows after them
    has_full_rows = False
    for raw_block in raw_blocks:
        block = _select_columns(raw_block, layout, source)
        if not layout.are_names_values:
            block, order = _align_columns(block, header, order, source)
        if pending:
            block = _concatenate_blocks([pending, block])
        types = _classify_rows(block, header)
        full_rows = np.flatnonzero(~(types.is_empty | types.is_single_cell | types.is_header))
        filled_rows = np.flatnonzero(~types.is_empty)
        end = max(0, int(filled_rows[-1]) - _MAX_TRAILING_NOTES) if len(filled_rows) else 0
        if len(full_rows):
            last = int(full_rows[-1])
            end = max(end, last if get_total_label(block.list_row(last)) else last + 1)
            has_full_rows = True
        keep = ~_find_non_data(block, types, source, end, is_tail=False)[:end]
        if source.keeps_empty_rows:
            keep &= ~block.match_lines(blank_lines)[:end]
        else:
            keep &= ~types.is_empty[:end]
        if end:
            yield block.slice_rows(0, end).select_rows(keep)
        pending = block.slice_rows(end)
    if pending:
        types = _classify_rows(pending, header)
        is_non_data = _find_non_data(pending, types, source, len(pending), has_full_rows)
        keep = ~(types.is_empty | is_non_data)
        if source.keeps_empty_rows and keep.any():
            is_interior = np.arange(len(keep)) < np.flatnonzero(keep)[-1]
            keep |= types.is_empty & is_interior & ~pending.match_lines(blank_lines)
        yield pending.select_rows(keep)


def _select_columns(block: Block, layout: Layout, source: Source) -> Block:
    for index in sorted(set(range(len(block.cells))).difference(layout.indices)):
        cells = block.cells[index]
        if cells.null_count == len(cells) or not any(texts := list_texts(cells)):
            continue
        # In a text file, a number may have been shifted here. A sheet's cells cannot shift.
        has_numbers = not source.is_sheet and any(map(NUMERIC_CELL.fullmatch, texts))
        if index < len(layout.header) and not has_numbers:
            source.add_note(f"Left out column {index + 1} of {source.name}, which has no name.")
            continue
        rows = [row for row, cell in enumerate(texts) if cell]
        line = block.lines[rows[0]]
        hint = format_skip_hint(line)
        if len(rows) == len(block) > 1:
            hint = "So is a cell of every row: add the missing name to the header."
        raise InputError(
            f"{source.format_location(line)}: '{texts[rows[0]]}' is in column {index + 1}, which "
            f"has no name. {hint}"
        )
    return Block([block.cells[index] for index in layout.indices], block.lines, block.progress)


def _align_columns(
    block: Block, header: list[str], order: list[int], source: Source
) -> tuple[Block, list[int]]:
    """Reorder the cells below each repeated header to match `header`, the first one.

    `order` is the permutation in effect before the block; the one after it is returned.
    """
    names = pa.array([name for name in header if name], pa.string())
    if len(set(header)) < len(header) or not _are_distinctive(header):
        return block, order

    def count_names(columns: list[Cells], row_count: int) -> np.ndarray:
        matches = (pc.is_in(pc.utf8_trim_whitespace(c), names) for c in columns if is_text(c))
        return sum((np.asarray(match) for match in matches), np.zeros(row_count, int))

    rows = np.flatnonzero(count_names(block.cells[:2], len(block)))
    if len(rows):
        name_counts = count_names([cells.take(rows) for cells in block.cells], len(rows))
        rows = rows[name_counts >= max(2, len(names) - 1)]
    starts, orders = [0], [order]
    for row in rows.tolist():
        cells = block.list_row(row)
        if sorted(cells) == sorted(header):
            starts.append(row)
            orders.append([cells.index(name) for name in header])
        elif len(set(cells) & set(header)) >= 3 and not any(map(NUMERIC_CELL.fullmatch, cells)):
            raise InputError(
                f"{source.format_location(block.lines[row])} is a second header, whose names "
                "differ from those of the first. Give both parts the same columns."
            )
    if all(permutation == sorted(permutation) for permutation in orders):
        return block, orders[-1]
    source.add_note(f"Aligned the rows under each repeated header of {source.name} by name.")
    parts = []
    for start, stop, permutation in zip(starts, [*starts[1:], None], orders, strict=True):
        part = block.slice_rows(start, stop)
        cells = [part.cells[index].cast(pa.string()) for index in permutation]
        parts.append(Block(cells, part.lines, part.progress))
    return _concatenate_blocks(parts), orders[-1]


def _concatenate_blocks(blocks: list[Block]) -> Block:
    columns = zip(*(block.cells for block in blocks), strict=True)
    lines = np.concatenate([block.lines for block in blocks])
    return Block([pa.concat_arrays(parts) for parts in columns], lines, blocks[-1].progress)


def _are_distinctive(header: list[str]) -> bool:
    """Return whether a row that equals `header` cannot be data."""
    return len(header) > 1 and not all(map(NUMERIC_CELL.fullmatch, header))


def _classify_rows(block: Block, header: list[str]) -> _RowTypes:
    is_rest_empty = _match_rows(block, dict.fromkeys(range(1, len(block.cells)), ""))
    is_empty = is_rest_empty & _match_rows(block, {0: ""}) if is_rest_empty.any() else is_rest_empty
    is_single_cell = is_rest_empty & ~is_empty & (len(block.cells) > 1)
    if not _are_distinctive(header):
        return _RowTypes(is_empty, is_single_cell, np.zeros(len(block), bool))
    return _RowTypes(is_empty, is_single_cell, _match_rows(block, dict(enumerate(header))))


def _find_non_data(block: Block, types: _RowTypes, source: Source, end: int, is_tail: bool) -> Mask:
    """Mark the headers, titles and notes among the first `end` rows, and record them as skipped.

    A single text cell is a title or a note only if it is set apart from the data rows.
    """
    is_non_data = types.is_header.copy()
    single_cell_rows = np.flatnonzero(types.is_single_cell[:end])
    for row, cell in zip(
        single_cell_rows.tolist(), list_texts(block.cells[0].take(single_cell_rows)), strict=True
    ):
        is_apart = bool(types.is_header[row + 1 : row + 2].any() or _COMMENT.match(cell))
        if row and (is_tail or not source.keeps_empty_rows):
            is_apart |= types.is_empty[row - 1] or is_non_data[row - 1]
        if row and is_tail:
            is_apart |= (
                bool(get_total_label(block.list_row(row - 1))) and not types.is_single_cell[row - 1]
            )
        is_non_data[row] = is_apart and not NUMERIC_CELL.fullmatch(cell)
    source.record_skipped(block.lines[:end][is_non_data[:end]], "a title, a note or the header")
    return is_non_data


def _match_rows(block: Block, expected: dict[int, str]) -> Mask:
    """Mark the rows that have the text `expected[index]` in each column `index`."""
    is_match = np.ones(len(block), bool)
    for index, expected_text in expected.items():
        cells = block.cells[index]
        if is_text(cells):
            is_equal = pc.equal(pc.utf8_trim_whitespace(cells), expected_text)
            is_match &= np.asarray(is_equal.fill_null(not expected_text))
        else:
            is_match &= np.asarray(cells.is_null()) & (not expected_text)
        if not is_match.any():
            break
    return is_match
