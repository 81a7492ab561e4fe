"""Writing CSV files that keep every digit and are safe to open in a spreadsheet."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fitpath.inference.arrays import Ints
from fitpath.inference.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

THREAD_COUNT = 2
_FORMULA = re.compile(r"^\s*[-+=@]")
_FORMULA_CANDIDATE = r"^(?:\s*[+=@]|\s+-|-[\d.]*[^\d.])"  # _FORMULA, less plain negative numbers
_SIGNED_NUMBER = re.compile(r"\s*(-+|[-+][$€£¥₩]?[\d.,' ]+([eE][-+]?\d+)?%?)\s*")
_DESCRIPTOR_PATH = re.compile(r"/dev/(stdout|stderr|fd/\d+)|/proc/\w+/fd/\d+")


class CodedColumn(NamedTuple):
    """A column of few distinct `values`, as an index into them for each row."""

    values: Sequence[Any]
    codes: Ints


def write_csv(blocks: Iterable[Mapping[str, Any] | pd.DataFrame], path: str | Path) -> None:
    """Write `blocks`, which all have the same columns, to `path` as UTF-8.

    A regular file is replaced atomically. A missing value is an empty cell, and text that a
    spreadsheet would evaluate as a formula is prefixed with an apostrophe.
    """
    import pyarrow.csv  # noqa: F401  # here, as the pool's threads would race to import it

    def iter_arrays() -> Iterator[list[Any]]:
        for block_index, block in enumerate(blocks):
            if block_index == 0:
                yield [_convert_objects([name]) for name in block]
            yield [_convert_column(values) for _, values in block.items()]

    # Formatting numbers takes most of the time, and Arrow does it without the GIL.
    with open_atomically(Path(path).expanduser()) as file, ThreadPoolExecutor(THREAD_COUNT) as pool:
        file.writelines(pool.map(_format_arrays, iter_arrays(), buffersize=THREAD_COUNT))


@contextmanager
def open_atomically(path: Path) -> Iterator[IO[bytes]]:
    """Open `path` for writing. A regular file is replaced only if the block succeeds."""
    is_stream = _DESCRIPTOR_PATH.fullmatch(str(path)) or (path.exists() and not path.is_file())
    try:
        if is_stream:  # appending preserves the content behind a shell's >>
            with path.open("ab") as file:
                yield file
            return
        destination = path.resolve()
        temporary = destination.with_name(f".{os.urandom(6).hex()}.tmp")
        try:
            with temporary.open("wb") as file:
                if destination.exists():
                    shutil.copymode(destination, temporary)
                yield file
            temporary.replace(destination)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write '{path}': {error.strerror or error}.") from error


def _format_arrays(arrays: list[Any]) -> Any:
    """Return the CSV lines of the columns `arrays`, as an Arrow buffer."""
    import pyarrow as pa
    from pyarrow import csv

    # Arrow quotes either every string or none, and raises if an unquoted one needs quotes.
    quoting_styles = ["none", "needed"]
    if len(arrays) == 1 and arrays[0].null_count:  # readers would skip an empty line
        arrays, quoting_styles = [arrays[0].cast(pa.string()).fill_null("")], ["needed"]
    table = pa.Table.from_arrays(arrays, [""] * len(arrays))
    for style in quoting_styles:
        sink = pa.BufferOutputStream()
        try:
            csv.write_csv(table, sink, csv.WriteOptions(include_header=False, quoting_style=style))
        except pa.ArrowInvalid:
            if style == "needed":
                raise
        else:
            break
    return sink.getvalue()


def _convert_column(column: Any) -> Any:
    """Convert a column to an Arrow array of numbers or escaped strings."""
    if isinstance(column, CodedColumn):
        return _convert_objects(column.values).take(_convert_column(column.codes))
    if hasattr(column, "isna"):
        return _convert_series(column)
    if not isinstance(column, np.ndarray):
        return _convert_objects(column)
    if column.dtype.kind in "fiu":
        values = column.astype(float, copy=False) if column.dtype.kind == "f" else column
        return _wrap_buffers(values.dtype, values == values, np.ascontiguousarray(values))
    if column.dtype.kind == "M":
        column = column.astype("datetime64[us]")
    if column.dtype.kind == "O":
        return _convert_objects(column)
    distinct, codes = np.unique(column, return_inverse=True)
    return _convert_column(CodedColumn(distinct.tolist(), codes))


def _convert_series(series: pd.Series) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    try:
        cells = pa.table([pa.array(series, from_pandas=True)], [""])[0].combine_chunks()
    except pa.ArrowException, OverflowError:  # objects of several types
        cells = None
    if cells is None or pa.types.is_nested(cells.type):
        return _convert_objects(series.astype(object).where(series.notna(), None))
    if pa.types.is_integer(cells.type):
        return cells
    if pa.types.is_floating(cells.type):
        return cells.cast(pa.float64())
    if cells.type not in (pa.string(), pa.large_string()):
        encoded = cells.dictionary_encode()
        return _convert_objects(encoded.dictionary.to_pylist()).take(encoded.indices)
    cells = cells.cast(pa.string())
    is_candidate = pc.match_substring_regex(cells, _FORMULA_CANDIDATE).fill_null(False)
    if not is_candidate.true_count:
        return cells
    escaped = _convert_objects(cells.filter(is_candidate).to_pylist())
    return pc.replace_with_mask(cells, is_candidate, escaped)


def _convert_objects(values: Iterable[Any]) -> Any:
    encoded = [_format_cell(value).encode() for value in values]
    lengths = np.array([0, *map(len, encoded)], np.int32)
    offsets = lengths.cumsum(dtype=np.int32)
    return _wrap_buffers(np.dtype(str), lengths[1:] > 0, offsets, b"".join(encoded))


def _wrap_buffers(dtype: np.dtype[Any], is_valid: Any, *buffers: Any) -> Any:
    """Build an Arrow array without pa.array, which spends 0.3 s on importing pandas."""
    import pyarrow as pa

    validity = np.packbits(is_valid, bitorder="little")
    arrow_buffers = [pa.py_buffer(buffer) for buffer in (validity, *buffers)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(dtype), len(is_valid), arrow_buffers)


def _format_cell(value: object) -> str:
    if value is None or value != value:
        return ""
    cell = str(value)
    is_formula = _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula and not isinstance(value, int | float) else cell
