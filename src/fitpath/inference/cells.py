"""Operations on a column of raw cells, which is an Arrow array whatever its source."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import Floats, Ints
from .text import MISSING_MARKERS

type Cells = Any  # a pyarrow.Array of strings, numbers, dates or booleans

# Categories of these types are converted to the text that they have in a CSV file.
_TEXT_INDEX_TYPES = (pd.IntervalIndex, pd.DatetimeIndex, pd.PeriodIndex)


def is_text(cells: Cells) -> bool:
    """Return whether `cells` are strings."""
    return bool(cells.type == pa.string() or cells.type == pa.large_string())


def is_date(cells: Cells) -> bool:
    """Return whether `cells` are typed dates or timestamps."""
    return bool(pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type))


def is_number(cells: Cells) -> bool:
    """Return whether `cells` are typed integers or floats."""
    return bool(pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type))


def convert_to_pandas(table: Any) -> Any:
    """Convert an Arrow-compatible `table`, such as a Polars frame. Return others unchanged."""
    is_foreign = hasattr(table, "__arrow_c_stream__") and hasattr(table, "columns")
    if is_foreign and not isinstance(table, pd.DataFrame):
        return pa.table(table).to_pandas()
    return table


def convert_series(series: pd.Series) -> Cells:
    """Convert a pandas `series` to cells. Objects of several types become text."""
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.start_time
    is_categorical = isinstance(series.dtype, pd.CategoricalDtype)
    if is_categorical and isinstance(series.cat.categories, _TEXT_INDEX_TYPES):
        series = series.cat.rename_categories(series.cat.categories.astype(str))
    try:
        return normalize_array(pa.array(series, from_pandas=True))
    except pa.ArrowException, OverflowError, TypeError:
        texts = series.astype(object).map(format_typed_cell).to_numpy(object)
        return pa.array(texts, pa.string(), mask=series.isna().to_numpy())


def format_typed_cell(cell: object) -> str:
    """Format `cell` for a text column. The float 1.234 becomes 1.2340, which cannot mean 1234."""
    if not isinstance(cell, float):
        return str(cell)
    return re.sub(r"^-?[1-9]\d{0,2}\.\d{3}$", r"\g<0>0", str(cell).removesuffix(".0"))


def normalize_array(array: Any) -> Cells:
    """Convert an Arrow `array` of any type, chunked or not, to cells."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if is_text(array) or is_number(array) or is_date(array) or array.type == pa.bool_():
        return array
    if pa.types.is_duration(array.type):
        microseconds = array.cast(pa.duration("us"), safe=False).cast(pa.int64())
        return pc.divide(microseconds.cast(pa.float64(), safe=False), 1e6)
    if pa.types.is_decimal(array.type):  # integers stay text, as they may be long codes
        return array.cast(pa.string()).cast(pa.float64() if array.type.scale else pa.string())
    if array.type in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.string_view()):
        with suppress(pa.ArrowInvalid):  # unless it is not UTF-8
            return array.cast(pa.string())
    return pa.array([None if c is None else str(c) for c in array.to_pylist()], pa.string())


def list_texts(cells: Cells) -> list[str]:
    """Return `cells` as trimmed strings, which are empty for null and NaN."""
    return ["" if c is None or c != c else str(c).strip() for c in cells.to_pylist()]


def map_distinct(
    cells: Cells,
    parse: Callable[[str], float],
    extra_markers: tuple[str, ...] = (),
    default_markers: Iterable[str] = MISSING_MARKERS,
) -> Floats:
    """Apply `parse` once to each distinct trimmed cell. Null and both kinds of marker give NaN."""
    encoded = cells.dictionary_encode()
    markers = {*default_markers, *extra_markers, *(f"{marker}.0" for marker in extra_markers)}
    values = [math.nan if t in markers else parse(t) for t in list_texts(encoded.dictionary)]
    indices = encoded.indices.fill_null(len(values)) if cells.null_count else encoded.indices
    return np.array([*values, math.nan], np.float64)[np.asarray(indices, np.intp)]


def mask_markers(cells: Cells, markers: Iterable[str]) -> Cells:
    """Trim the text `cells`, and replace those that equal one of `markers` with null."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(cells, pa.array(markers, pa.string())), None, cells)


def get_offsets(cells: Cells) -> Ints:
    """Return the len(cells) + 1 boundaries of the non-empty text `cells` in their data buffer."""
    dtype = np.int32 if cells.type == pa.string() else np.int64
    offsets: Ints = np.frombuffer(cells.buffers()[1], dtype, cells.offset + len(cells) + 1)
    return offsets[cells.offset :]


def get_bytes(cells: Cells) -> bytes:
    """Return the UTF-8 of all text `cells` concatenated, in which a substring search is fast."""
    if not len(cells) or (data := cells.buffers()[2]) is None:
        return b""
    offsets = get_offsets(cells)
    return bytes(data[int(offsets[0]) : int(offsets[-1])])


def are_iso_dates(cells: Cells) -> bool:
    """Return whether all text `cells` are null or ISO 8601 dates without a time zone."""
    try:
        cells[:20].cast(pa.timestamp("us"))  # a cast is slow for every cell that fails
        cells.cast(pa.timestamp("us"))
    except pa.ArrowInvalid:
        return False
    return True


def cast_numbers(cells: Cells, decimal: str, extra_markers: Sequence[str] = ()) -> Floats | None:
    """Return the values of `cells` if each is missing or a plain number; otherwise None.

    A plain number is typed, or has no formatting other than the decimal mark `decimal`.
    """
    if not is_text(cells):
        return _cast_to_floats(cells)
    if decimal != "," and (values := _cast_to_floats(cells)) is not None:
        return values
    cells = mask_markers(cells, (*MISSING_MARKERS, *extra_markers))
    if decimal != ",":
        return _cast_to_floats(cells)
    if pc.any(pc.match_substring(cells, ".")).as_py():
        return None
    return _cast_to_floats(pc.replace_substring(cells, ",", "."))


def _cast_to_floats(cells: Cells) -> Floats | None:
    try:
        if len(cells) > 100:  # a cast is slow for every cell that fails, so probe a few first
            cells[:8].cast(pa.float64(), safe=False)
        values: Floats = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        return None
    return values
