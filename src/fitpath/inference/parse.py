"""Parsing raw cells into float64, with the same code in training and in prediction."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from . import dates, text
from .arrays import Floats
from .cells import (
    Cells,
    cast_numbers,
    convert_series,
    convert_to_pandas,
    is_date,
    is_text,
    list_texts,
    map_distinct,
    mask_markers,
)
from .columns import UNSEEN, Column
from .errors import InputError, format_suggestion

_MICROSECONDS_PER_DAY = 86_400e6


def parse_frame(frame: pd.DataFrame, columns: Sequence[Column]) -> Floats:
    """Parse `frame`, whose cells may be text or typed, into a (rows, len(columns)) matrix.

    Columns are matched by name. Raises InputError for an absent column or an unreadable cell.
    """
    frame = convert_to_pandas(frame)
    indices = np.array(find_columns(frame.columns, columns), dtype=int)
    is_numeric = np.array([dtype.kind in "fiub" for dtype in frame.dtypes], dtype=bool)
    is_plain = np.array([c.kind == "number" and not c.missing for c in columns], dtype=bool)
    is_plain &= is_numeric[indices]
    x = np.empty((len(frame), len(columns)), order="F")  # as the frame and the features are
    # One call, because taking columns from a frame one by one costs more than a prediction.
    x[:, is_plain] = frame.take(indices[is_plain], axis=1).to_numpy(float, na_value=np.nan)
    for j in np.flatnonzero(~is_plain).tolist():
        x[:, j] = _parse_series(frame.iloc[:, indices[j]], columns[j])
    if (is_unreadable := np.isinf(x)).any():
        row, j = np.argwhere(is_unreadable)[0]
        problem = describe_unreadable(columns[j], frame.iat[row, indices[j]])
        raise InputError(f"Row {row + 1}, {problem}.")
    return x


def find_columns(header: Iterable[object], columns: Sequence[Column]) -> list[int]:
    """Return the index in `header` of each of `columns`, or raise InputError."""
    names = [normalize_name(name) for name in header]
    expected = [normalize_name(column.name) for column in columns]
    indices = match_names(names, expected)
    if absent := [name for name in expected if name not in indices]:
        unused = [name for name in names if name not in expected]
        hint = format_suggestion(absent[0], unused) if unused else ""
        hint = hint.replace("Did you mean", "Is it").replace("Choose from", "Unused columns")
        listing = ", ".join(f"'{name}'" for name in absent[:12]) + (", ..." if absent[12:] else "")
        raise InputError(f"The rows lack a column that the model needs: {listing}. {hint}".strip())
    if len(set(names)) < len(names) and (repeated := [n for n in expected if names.count(n) > 1]):
        raise InputError(f"Two columns are named '{repeated[0]}'. Rename or remove one.")
    return [indices[name] for name in expected]


def match_names(names: Sequence[str], expected: Sequence[str]) -> dict[str, int]:
    """Map each of `expected` to its index in `names`, ignoring case if only one name then fits."""
    exact = {name: index for index, name in enumerate(names)}
    indices = {name: exact[name] for name in expected if name in exact}
    if unmatched := [name for name in dict.fromkeys(expected) if name not in exact]:
        candidates: dict[str, list[int]] = {}
        for index, name in enumerate(names):
            if name not in indices:
                candidates.setdefault(name.casefold(), []).append(index)
        for name in unmatched:
            if len(candidates.get(name.casefold(), ())) == 1:
                (indices[name],) = candidates.pop(name.casefold())
    return indices


def normalize_name(name: object) -> str:
    """Normalize the whitespace in a column's `name`, and pandas' 'Unnamed: 2' to '2'."""
    return text.normalize_text(" ".join(str(name).split())).removeprefix("Unnamed: ")


def describe_unreadable(column: Column, cell: object) -> str:
    """Return the part of an error message that says why `cell` is invalid in `column`."""
    if column.kind == "boolean":
        expected = "true or false"
    elif column.kind == "date":
        expected = f"a date ({column.date_format or 'such as 2024-12-31'})"
    elif column.duration_format:
        expected = f"a duration ({column.duration_format})"
    else:
        expected = "a number with a decimal comma" if column.decimal == "," else "a finite number"
        expected += f" in '{column.unit}'" if column.unit else ""
    return f"column '{column.name}': '{str(cell)[:80]}' is not {expected}"


def parse_cells(cells: Cells, column: Column) -> Floats:
    """Return the values of `cells` in `column`: NaN where missing, infinite where unreadable."""
    if column.kind == "category":
        find_level = build_level_finder(column.levels, column.ignore_case)
        return map_distinct(cells, find_level, column.missing, text.BLANK_MARKERS)
    if column.kind == "boolean":
        return map_distinct(cells, text.parse_boolean, column.missing)
    if column.missing and is_text(cells):
        cells = mask_markers(cells, column.missing)
    values = _parse_dates(cells, column) if column.kind == "date" else _parse_numbers(cells, column)
    if not column.missing:
        return values
    codes = list_missing_codes(column)
    if pa.types.is_floating(cells.type):
        codes += [float(m) for m in column.missing if m.lower() in ("inf", "-inf", "+inf")]
    compared = np.floor(values) if column.kind == "date" else values
    return np.where(np.isin(compared, codes), np.nan, values)


def list_missing_codes(column: Column) -> list[float]:
    """Return the values of the markers of `column`, so that -200 finds -200,0 and a typed -200."""
    if column.kind not in ("number", "date"):
        return []
    parse = dates.parse_days if column.kind == "date" else text.parse_number
    return [code for code in map(parse, column.missing) if math.isfinite(code)]


def find_nan_level(column: Column) -> str:
    """Return the level, such as NA, for which a NaN in a frame stands; empty if there is none."""
    levels = () if column.nan_is_missing else column.levels
    return next((marker for marker in text.NA_MARKERS if marker in levels), "")


@lru_cache(maxsize=1024)
def build_level_finder(levels: tuple[str, ...], ignore_case: bool) -> Callable[[str], float]:
    """Return a function from a trimmed cell to its index in `levels`, or UNSEEN.

    With `ignore_case`, a cell also matches the only level with the same `text.fold_spelling`.
    """
    exact = {level: float(index) for index, level in enumerate(levels)}
    # pandas and spreadsheets turn 020 into 20, TRUE into True and 9:00 into 09:00:00. Such a cell
    # matches a level if only one is equivalent to it.
    equivalent: dict[float | str, float] = {}
    for level, index in exact.items():
        key = _compute_equivalence_key(level, ignore_case)
        equivalent[key] = UNSEEN if key in equivalent else index

    def find_level(cell: str) -> float:
        level = cell if cell in exact else text.normalize_level(cell)
        is_code = text.ZERO_PADDED.fullmatch(level) or text.LONG_INTEGER.fullmatch(level)
        if level in exact or is_code:
            return exact.get(level, UNSEEN)
        return equivalent.get(_compute_equivalence_key(level, ignore_case), UNSEEN)

    return find_level


def _compute_equivalence_key(level: str, ignore_case: bool) -> float | str:
    if math.isfinite(value := text.parse_number(level)):
        return value
    if math.isfinite(time := dates.parse_time_of_day(level)):
        return f"{time} of a day"
    return text.fold_spelling(level) if ignore_case or level.lower() in ("true", "false") else level


def _parse_numbers(cells: Cells, column: Column) -> Floats:
    values = cast_numbers(cells, column.decimal)
    if values is None:
        return map_distinct(cells, partial(_parse_quantity, column=column))
    return values


def _parse_quantity(cell: str, column: Column) -> float:
    if column.duration_format and ":" in cell:
        return text.parse_duration(cell, column.duration_format)
    return text.parse_number(cell.removesuffix(column.unit).rstrip(), column.decimal)


def _parse_dates(cells: Cells, column: Column) -> Floats:
    zone = getattr(cells.type, "tz", None)
    if zone and zone != column.zone and dates.is_utc_offset(column.zone):
        cells = pa.array(list_texts(cells))  # parsed as text, as the training cells were
    elif zone:
        cells = pc.local_timestamp(cells.cast(pa.timestamp(cells.type.unit, column.zone or zone)))
    if is_date(cells) or (is_text(cells) and "%" not in column.date_format):
        with suppress(pa.ArrowException):  # unless some text is not ISO 8601
            cells[:20].cast(pa.timestamp("us"), safe=False)
            microseconds = cells.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
            days: Floats = microseconds.to_numpy(zero_copy_only=False) / _MICROSECONDS_PER_DAY
            return days % 1 if column.date_format == dates.TIME_OF_DAY_FORMAT else days
    style = column.date_format, column.first_year, column.zone
    return map_distinct(cells, lambda cell: dates.parse_days(text.normalize_level(cell), *style))


def _parse_series(series: pd.Series, column: Column) -> Floats:
    if column.decimal == "," and series.dtype == object:
        # A float among text is formatted with a point, which would pass for a thousands separator.
        series = series.map(lambda c: str(c).replace(".", ",") if isinstance(c, float) else c)
    values = parse_cells(convert_series(series), column)
    if nan_level := find_nan_level(column):
        values[series.isna().to_numpy()] = column.levels.index(nan_level)
    return values
