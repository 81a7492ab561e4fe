"""Reading CSV and other delimited text in blocks, with each row's line number."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, count, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from fitpath.inference.cells import Cells, normalize_array
from fitpath.inference.errors import InputError
from fitpath.reading.blocks import Block, Options, Source, format_skip_hint
from fitpath.reading.dialect import create_reader, detect_separator, find_modal_width, split_rows
from fitpath.reading.layout import Layout, Row, count_head_rows, find_layout
from fitpath.reading.rows import iter_data_rows
from fitpath.reading.streams import LineReader
from fitpath.settings.data import SEPARATORS

_MARKUP = re.compile(r"\s*<(\?xml|!doctype|html|meta|table)\b", re.IGNORECASE)
# Each column of a block has a fixed cost, so a wide table gets larger blocks.
_COLUMNS_PER_CHUNK, _MAX_CHUNKS_PER_BLOCK = 250, 16


def open_delimited(path: Path, options: Options, expected_names: Collection[str]) -> Source:
    """Open the text file `path`. `expected_names` help to find its separator and header."""
    header = str(options.header)
    head_reader = LineReader(path, options.encoding)
    lines = list(islice(_iter_lines(head_reader, 1), count_head_rows(header)))
    if _MARKUP.match("".join(lines)):
        raise InputError(
            f"{path.name} is a web page or XML, not a table file. Open it in a spreadsheet, and "
            "save it as .xlsx or CSV."
        )
    lines = list(_blank_out_lines(lines, 1, options.skip_lines))
    separator = SEPARATORS.get(options.separator, options.separator).replace("\\t", "\t")
    if separator == "auto":
        separator = detect_separator(lines, expected_names)
    head = _name_row_labels(split_rows(lines, separator), lines, separator)
    layout = find_layout(path.name, head, header, expected_names)
    width = find_modal_width(row for row in head if row[0] > layout.line)[1]
    chunks_per_block = min(1 + width // _COLUMNS_PER_CHUNK, _MAX_CHUNKS_PER_BLOCK)
    encoding = head_reader.encoding
    blank_lines = set(options.skip_lines)

    def iter_raw_blocks() -> Iterator[Block]:
        reader = LineReader(path, encoding)
        line = 1 + sum(bool(reader.read_line()) for _ in range(layout.line))
        while data := b"".join(reader.read_chunk() for _ in range(chunks_per_block)):
            if b"\0" in data or not data.isascii():
                reader.decode(data, line)
            is_line_end = np.frombuffer(data, np.uint8) == ord("\n")
            line_count = int(np.count_nonzero(is_line_end)) + (not is_line_end[-1])
            if source.keeps_empty_rows and len(layout.names) > 1:
                line_lengths = np.diff(np.flatnonzero(is_line_end), prepend=-1)
                blank_lines.update((line + np.flatnonzero(line_lengths == 1)).tolist())
            numbers, cells = np.arange(line, line + line_count), None
            has_skips = any(line <= skipped < line + line_count for skipped in options.skip_lines)
            if width > layout.indices[-1] and not has_skips:
                cells = _read_regular(data, separator, width, line_count)
            if cells is None:
                texts = chain(io.StringIO(data.decode()), _iter_lines(reader, line + line_count))
                texts_kept = _blank_out_lines(texts, line, options.skip_lines)
                rows, line_count = _read_irregular(texts_kept, line, line_count, source, layout)
                cells, numbers = _transpose_rows(rows, layout), np.array([n for n, _ in rows])
            line += line_count
            yield Block(cells, numbers, reader.progress)
        if not reader.is_utf8:
            source.add_note(f"Read {path.name} as {reader.encoding} text (data.encoding).")

    def read() -> Iterator[Block]:
        return iter_data_rows(iter_raw_blocks(), layout, source, blank_lines)

    source = Source(path.name, layout.names, read, separator=separator)
    if not layout.header:
        source.add_note(
            f"{path.name} has no header; its rows start on line {layout.line + 1}, and its columns "
            "are numbered from 0 (data.header)."
        )
    return source


def _iter_lines(reader: LineReader, first_line: int) -> Iterator[str]:
    return map(reader.decode, iter(reader.read_line, b""), count(first_line))


def _blank_out_lines(lines: Iterable[str], first: int, skipped: Collection[int]) -> Iterator[str]:
    return ("\n" if number in skipped else line for number, line in enumerate(lines, first))


def _name_row_labels(head: list[Row], lines: list[str], separator: str) -> list[Row]:
    """Add the empty name that R's write.table omits for its first column, the row names."""
    rows = [(line, cells) for line, cells in head if cells]
    if len(rows) < 3:
        return head
    (header_line, names), *body = rows
    is_wider = all(len(cells) == len(names) + 1 > 2 and cells[-1] for _, cells in body)
    is_unique = len({cells[0] for _, cells in body}) == len(body)
    # Between commas, an unquoted surplus cell may instead come from a decimal comma.
    is_label = separator in " \t" or "".join(lines[header_line:]).lstrip().startswith('"')
    return [(header_line, ["", *names]), *body] if is_wider and is_unique and is_label else head


def _read_regular(data: bytes, separator: str, width: int, line_count: int) -> list[Cells] | None:
    """Parse `data` with Arrow if each of its lines is a row of `width` cells; else return None."""
    if separator == " " or not separator.isascii():
        return None
    if b'"' in data:
        last_line = data[data.rfind(b"\n", 0, -1) + 1 :]
        if last_line.count(b'"') % 2 or separator.encode() + b' "' in data:
            return None
    names = [str(index) for index in range(width)]
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            arrow_csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return list(map(normalize_array, table.columns)) if len(table) == line_count else None


def _read_irregular(
    lines: Iterable[str], first_line: int, line_count: int, source: Source, layout: Layout
) -> tuple[list[Row], int]:
    """Return the rows that start in the first `line_count` lines, and the lines consumed."""
    reader = create_reader(lines, source.separator, strict=True)
    named_indices = (j for j, name in enumerate(layout.header) if name)
    min_width = max(named_indices, default=layout.indices[-1]) + 1
    rows: list[Row] = []
    while reader.line_num < line_count:
        line = first_line + reader.line_num
        try:
            cells = next(reader)
        except csv.Error:
            raise _build_line_error(source, line, "has a stray quote") from None
        last_line = first_line + reader.line_num - 1
        if last_line > line and _contains_rows(cells, source.separator):
            problem = (
                f"has a stray quote, which makes one cell of the rows down to line {last_line}"
            )
            raise _build_line_error(source, line, problem)
        is_note = len(cells) == 1 and any(map(str.isalpha, cells[0]))
        if len(cells) < min_width and "".join(cells).strip() and not is_note:
            error = _build_line_error(source, line, f"has only {len(cells)} of {min_width} cells")
            raise InputError(f"{error} If the columns were split wrongly, set data.separator.")
        rows.append((line, cells))
    return rows, reader.line_num


def _build_line_error(source: Source, line: int, problem: str) -> InputError:
    return InputError(f"{source.format_location(line)} {problem}. {format_skip_hint(line)}")


def _contains_rows(cells: list[str], separator: str) -> bool:
    """Return whether each line of a multi-line record has the separators and digits of a row."""
    lines = separator.join(cells).split("\n")
    resemble_rows = all(
        line.count(separator) == len(cells) - 1 and re.search(r"\d", line) for line in lines
    )
    return resemble_rows and (len(lines) - 1) * (len(cells) - 1) >= 3 and separator != " "


def _transpose_rows(rows: list[Row], layout: Layout) -> list[Cells]:
    width = max(layout.indices[-1] + 1, *(len(cells) for _, cells in rows))
    columns = zip(*(cells + [""] * (width - len(cells)) for _, cells in rows), strict=True)
    return [pa.array([cell or None for cell in column], pa.string()) for column in columns]
