"""The reader's entry points: a Table for training, and a model's input matrix for prediction."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from math import isfinite
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from fitpath.inference.arrays import Floats
from fitpath.inference.cells import list_texts
from fitpath.inference.columns import Column
from fitpath.inference.errors import InputError
from fitpath.inference.parse import normalize_name
from fitpath.inference.text import MISSING_MARKERS, parse_number
from fitpath.progress import Progress, ignore_progress
from fitpath.reading.accumulator import build_cell_error, parse_column
from fitpath.reading.arrays import build_table_from_frame
from fitpath.reading.blocks import Block, Options, ReadOptions, Source
from fitpath.reading.build import TableBuilder
from fitpath.reading.digest import compute_digest, open_origins
from fitpath.reading.exclusions import exclude_inputs
from fitpath.reading.location import get_file_name, open_local_file, redact_location
from fitpath.reading.passes import read_test_rows, read_training_rows
from fitpath.reading.plan import FormatResolver
from fitpath.reading.roles import assign_roles
from fitpath.reading.sources import open_source
from fitpath.reading.table import Table
from fitpath.reading.totals import EdgeRows, get_total_label
from fitpath.settings import TableSettings
from fitpath.settings.data import validate_read_options

__all__ = [
    "ReadOptions",
    "build_table_from_frame",
    "has_text_target",
    "load_table",
    "read_for_prediction",
]


def load_table(
    settings: TableSettings,
    task: str,
    key_column: str = "",
    progress: Progress = ignore_progress,
    grouped: bool = False,
) -> Table:
    """Read the table that `settings` name, for `task` (auto, regression or classification).

    `key_column` is validation.column: it contains times, or groups if `grouped`.
    """
    with open_origins(settings) as origins:
        source = open_source(origins[0], settings, [normalize_name(settings.target)])
        roles = assign_roles(source, settings, key_column)
        parts = [read_training_rows(source, settings, roles, task, grouped, progress)]
        plan = exclude_inputs(parts[0], roles)
        for origin in origins[1:]:
            # Line numbers refer to the training file only.
            header = "none" if settings.header == "none" else "auto"
            options = replace(settings, skip_lines=[], header=header)
            names = [name for name, entry in plan.items() if not entry.exclusion_reason]
            test_source = open_source(origin, options, names)
            parts.append(read_test_rows(test_source, options, roles, plan, progress))
        digest = compute_digest(origins)
    pa.default_memory_pool().release_unused()  # training allocates through NumPy instead
    if settings.source is None:
        name, location = Path(get_file_name(settings.path)).stem, redact_location(settings.path)
    else:
        factory = getattr(settings.source, "func", settings.source)
        name = location = getattr(factory, "__name__", type(factory).__name__)
    table = TableBuilder(parts, plan, roles, settings).build_table(task, grouped)
    return replace(table, name=name or "table", source=location, digest=digest)


def has_text_target(settings: TableSettings) -> bool:
    """Return whether the target's first block of cells has labels, and nothing like a number."""
    with open_origins(replace(settings, test_path="")) as origins:
        source = open_source(origins[0], settings, [normalize_name(settings.target)])
        index = source.names.index(assign_roles(source, settings, "").target)
        block = next(source.iter_blocks(), None)
        cells = set(list_texts(block.cells[index].unique())) if block else set()
    labels = cells - {*MISSING_MARKERS, *settings.missing}
    return bool(labels) and not any(
        re.match(r"\W*\d", label) or isfinite(parse_number(label)) for label in labels
    )


def read_for_prediction(
    path: str | Path,
    columns: Sequence[Column],
    options: Options | None = None,
    note: Callable[[str], None] = lambda sentence: None,
) -> Iterator[tuple[pd.DataFrame, Floats]]:
    """Yield blocks of the file `path` as (raw cells, matrix of shape (rows, len(columns))).

    Every row up to the last one with a value is yielded, even if it is empty or a total. After
    the last block, `note` is called with each sentence for the user.
    """
    options = options or ReadOptions()
    validate_read_options(options)
    columns = [replace(c, missing=(*c.missing, *map(str, options.missing))) for c in columns]
    with open_local_file(str(path)) as file:
        source = open_source(file, options, [column.name for column in columns])
        source.keeps_empty_rows = True
        resolver = FormatResolver(source, columns, options)
        head, remaining = resolver.profile.start()
        if not head:
            raise InputError(f"{source.name} has no rows under its header.")
        if any(map(resolver.needs_whole_source, head)):
            resolver.profile.complete()
        formats, edge_rows, row_count = resolver.resolve(), EdgeRows(), 0
        total_lines: set[int] = set()
        for block in chain((head.pop(0) for _ in range(len(head))), remaining):
            if resolver.needs_whole_source(block):
                resolver.profile.complete()
                formats = resolver.resolve()
            edge_rows.update(block)
            x = np.empty((len(block), len(columns)))
            for j, (index, column) in enumerate(formats.items()):
                x[:, j] = _parse_for_prediction(source, block, index, column, total_lines)
            cells = pa.Table.from_arrays(block.cells, source.names)
            frame = cells.to_pandas(types_mapper=_map_integer_type)
            frame.index += row_count
            row_count += len(block)
            yield frame, x
        if options.skip_totals and (lines := total_lines.union(edge_rows.find_totals(source))):
            source.add_note(
                f"{source.format_lines(sorted(lines))} may be a total of other rows, but has a "
                "prediction like any row."
            )
    for sentence in source.list_notes():
        note(sentence)


def _parse_for_prediction(
    source: Source, block: Block, index: int, column: Column, total_lines: set[int]
) -> Floats:
    """Parse a column. A total's label is missing there, and its line is added to `total_lines`."""
    values = parse_column(source, block, index, column)
    if not len(rows := np.flatnonzero(np.isinf(values))):
        return values
    for row, cell in zip(rows.tolist(), list_texts(block.cells[index].take(rows)), strict=True):
        if not get_total_label([cell]):
            raise build_cell_error(source, block, row, index, column, is_training=False)
        total_lines.add(int(block.lines[row]))
    return np.where(np.isinf(values), np.nan, values)


def _map_integer_type(arrow_type: pa.DataType) -> pd.ArrowDtype | None:
    """By default, pandas converts integers with nulls to floats, which rounds the long ones."""
    return pd.ArrowDtype(arrow_type) if pa.types.is_integer(arrow_type) else None
