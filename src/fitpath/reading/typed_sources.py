"""Opening the sources whose columns have types: data frames, Parquet and Feather."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import repeat, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fitpath.inference.cells import Cells, convert_series, list_texts, normalize_array
from fitpath.inference.errors import InputError
from fitpath.inference.text import normalize_level
from fitpath.reading.blocks import Block, Options, Source
from fitpath.reading.layout import deduplicate_names
from fitpath.reading.location import list_parquet_files
from fitpath.reading.table import BLOCK_CELLS, MAX_BLOCK_ROWS

_MIN_BLOCK_ROWS = 1000
_INT96_UNIT = "us"  # nanoseconds overflow at 9999-12-31


def open_frame(frame: pd.DataFrame, options: Options, name: str = "the data frame") -> Source:
    """Open the data frame `frame` as a source called `name`."""
    # Whole columns are converted, so that a column of objects has one type in every block.
    columns = [convert_series(series) for _, series in frame.items()]

    def read() -> Iterator[Block]:
        size = _compute_block_rows(len(columns))
        for start in range(0, len(frame) if columns else 0, size):
            cells = [column[start : start + size] for column in columns]
            yield _build_block(cells, start, len(frame), options)

    dtypes = {j: d for j, d in enumerate(frame.dtypes) if isinstance(d, pd.CategoricalDtype)}
    orders = {
        index: _list_levels(convert_series(pd.Series(dtype.categories, dtype=dtype)))
        for index, dtype in dtypes.items()
        if dtype.ordered
    }
    return Source(name, deduplicate_names(frame.columns), read, True, list(dtypes), orders)


def open_parquet(name: str, file: Any, options: Options) -> Source:
    """Open the Parquet `file`, a path or an Arrow buffer, as a source called `name`."""
    from pyarrow import parquet

    def open_file() -> Any:
        # Buffered reading keeps one page of each column in memory, not a whole row group.
        return parquet.ParquetFile(
            file, buffer_size=1 << 18, pre_buffer=False, coerce_int96_timestamp_unit=_INT96_UNIT
        )

    def iter_batches(size: int) -> Iterator[Any]:
        with open_file() as opened:
            yield from _prefetch(opened.iter_batches(size, use_threads=False))

    with _report_damage(name, "Parquet"), open_file() as opened:
        schema, row_count = opened.schema_arrow, opened.metadata.num_rows
        return _open_batches(name, "Parquet", schema, row_count, iter_batches, options)


def open_parquet_directory(directory: Path, options: Options) -> Source:
    """Open the Parquet files under `directory` as one table, with a column for each key=value."""
    from pyarrow import dataset

    files = list_parquet_files(directory)
    parts = (part for file in files for part in file.parent.relative_to(directory).parts)
    # The values stay text, so that they are typed as in a CSV file.
    keys = pa.schema({part.partition("=")[0]: pa.string() for part in parts if "=" in part})
    arguments = {
        "source": list(map(str, files)),
        "format": dataset.ParquetFileFormat(coerce_int96_timestamp_unit=_INT96_UNIT),
        "partitioning": dataset.partitioning(keys, flavor="hive"),
        "partition_base_dir": str(directory),
    }
    with _report_damage(directory.name, "Parquet"):
        schemas = [part.physical_schema for part in dataset.dataset(**arguments).get_fragments()]
        keys = pa.schema([key for key in keys if key.name not in schemas[0].names])
        arguments["partitioning"] = dataset.partitioning(keys, flavor="hive")
        schema = pa.unify_schemas([*schemas, keys], promote_options="permissive")
        table = dataset.dataset(schema=schema, **arguments)

        def iter_batches(size: int) -> Any:
            return table.to_batches(batch_size=size, batch_readahead=1, fragment_readahead=1)

        row_count = table.count_rows()
        return _open_batches(directory.name, "Parquet", schema, row_count, iter_batches, options)


def open_feather(name: str, file: Any, options: Options) -> Source:
    """Open the Feather `file`, a path or an Arrow buffer, as a source called `name`."""
    with _report_damage(name, "Feather"):
        table = pa.ipc.open_file(file).read_all()
        table.validate(full=True)
        return _open_batches(name, "Feather", table.schema, len(table), table.to_batches, options)


def _open_batches(
    name: str,
    format_name: str,
    schema: Any,
    row_count: int,
    iter_batches: Callable[[int], Iterable[Any]],
    options: Options,
) -> Source:
    """Restore what pandas' metadata adds to `schema`: a named index, periods and categoricals."""
    metadata = schema.pandas_metadata or {}
    described = {column["name"]: column for column in metadata.get("columns", [])}
    index_columns = metadata.get("index_columns", [])
    # A RangeIndex is stored as metadata only. Its name is None if it merely numbers the rows.
    ranges = [c for c in index_columns if isinstance(c, dict) and c["name"] is not None]
    ranges = [c for c in ranges if len(range(c["start"], c["stop"], c["step"])) == row_count]
    ranges = [c for c in ranges if c["name"] not in schema.names]
    stored_names = schema.names
    indices = [j for j, field in enumerate(stored_names) if not field.startswith("__index_level_")]
    indices.sort(key=lambda j: stored_names[j] not in index_columns)
    names = [c["name"] for c in ranges] + [stored_names[j] for j in indices]

    def convert_column(batch: Any, index: int) -> Cells:
        array, dtype = batch.column(index), described.get(stored_names[index], {}).get("numpy_type")
        if str(dtype).startswith("period["):
            ordinals = getattr(array, "storage", array).fill_null(pd.NaT.value).to_numpy()
            return convert_series(pd.Series(pd.arrays.PeriodArray(ordinals, dtype=dtype)))
        return normalize_array(array)

    def read() -> Iterator[Block]:
        start = 0
        with _report_damage(name, format_name):
            for batch in iter_batches(_compute_block_rows(len(names))):
                batch.validate(full=True)  # a damaged file may have invalid UTF-8
                rows = np.arange(start, start + len(batch))
                cells = [pa.array(c["start"] + c["step"] * rows) for c in ranges]
                cells += [convert_column(batch, index) for index in indices]
                if cells and len(batch):
                    yield _build_block(cells, start, row_count, options)
                start += len(batch)

    types = [described.get(column_name, {}).get("pandas_type") for column_name in names]
    categorical = [j for j, pandas_type in enumerate(types) if pandas_type == "categorical"]
    # Parquet restores a dictionary only for text, so it loses the order of other categories.
    ordered = [
        j
        for j in categorical
        if getattr(schema.field(indices[j - len(ranges)]).type, "ordered", False)
    ]
    orders = {}
    if ordered and (batch := next(filter(len, iter_batches(1)), None)):
        orders = {
            j: _list_levels(normalize_array(batch.column(indices[j - len(ranges)]).dictionary))
            for j in ordered
        }
    return Source(name, deduplicate_names(names), read, True, categorical, orders)


def _list_levels(categories: Cells) -> list[str]:
    return list(dict.fromkeys(map(normalize_level, list_texts(categories))))


@contextmanager
def _report_damage(name: str, format_name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise InputError(f"{name} is a damaged {format_name} file: {error}") from None


def _build_block(cells: list[Cells], start: int, row_count: int, options: Options) -> Block:
    end = start + len(cells[0])
    block = Block(cells, np.arange(start + 1, end + 1), end / max(end, row_count))
    return block.drop_lines(options.skip_lines)


def _compute_block_rows(column_count: int) -> int:
    return min(MAX_BLOCK_ROWS, max(_MIN_BLOCK_ROWS, BLOCK_CELLS // max(1, column_count)))


def _prefetch(batches: Iterator[Any]) -> Iterator[Any]:
    """Decode the next batch in another thread, while the caller parses the current one."""
    with ThreadPoolExecutor(1) as pool:
        decoded = pool.map(next, repeat(batches), repeat(None), buffersize=1)
        yield from takewhile(lambda batch: batch is not None, decoded)
