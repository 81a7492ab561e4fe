"""What an export needs to know to read a column's cells, derived from `fitpath predict`'s rules."""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any
from unicodedata import normalize

from fitpath.inference import dates, text
from fitpath.inference.columns import UNSEEN, Column
from fitpath.inference.parse import build_level_finder, find_nan_level


def describe_input(column: Column) -> dict[str, Any]:
    """Return the rules for `column`, as the plain data that `runtime.read_cell` documents."""
    is_time = column.date_format == dates.TIME_OF_DAY_FORMAT
    markers = text.BLANK_MARKERS if column.kind == "category" else text.MISSING_MARKERS
    rules: dict[str, Any] = {
        "name": column.name,
        "kind": "time" if is_time else column.kind,
        "missing": [*markers, *column.missing, *(f"{marker}.0" for marker in column.missing)],
    }
    if column.kind == "number":
        rules["has_decimal_comma"] = column.decimal == ","
    elif column.kind == "boolean":
        rules["words"] = text.BOOLEAN_VALUES
    elif column.kind == "category":
        rules |= _describe_levels(column)
    return rules


def _describe_levels(column: Column) -> dict[str, Any]:
    find_level = build_level_finder(column.levels, column.ignore_case)
    spellings, folded, numbers = {}, {}, {}
    has_formats = False
    for level in column.levels:
        for spelling in _list_spellings(level):
            if (index := find_level(spelling)) != UNSEEN:
                spellings[spelling] = int(index)
        value = text.parse_number(level)
        has_formats |= math.isfinite(value) or math.isfinite(dates.parse_time_of_day(level))
        # Each probe is a spelling that no level has, so it matches only by equivalence.
        if math.isfinite(value):
            if (index := find_level(f"{value:.20e}")) != UNSEEN:
                numbers[value] = int(index)
        elif column.ignore_case and (index := find_level(f" {level}")) != UNSEEN:
            folded[text.fold_spelling(level)] = int(index)
    return {
        "levels": spellings,
        "folded_levels": folded,
        "numeric_levels": numbers,
        "has_formats": has_formats,
        "nan_level": find_nan_level(column),
    }


def _list_spellings(level: str) -> Iterator[str]:
    """Yield `level`, and the text that it may become in a typed column or in another program."""
    yield level
    if not level.isascii() or level.lower() in ("true", "false"):  # SQLite folds only ASCII
        yield from (normalize("NFD", level), level.lower(), level.upper(), level.title())
    if level.removeprefix("-").isdigit():
        yield f"{level}.0"
    if level.startswith(("-", "+", "=", "@")):
        yield f"'{level}"  # as a CSV file escapes a formula
    if math.isfinite(days := dates.parse_time_of_day(level)):
        time = (datetime(1970, 1, 1) + timedelta(days)).time()
        yield from (time.isoformat(), time.isoformat("minutes"))
