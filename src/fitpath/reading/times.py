"""Ordering the rows in time by validation.column. A wrong order would train on the future."""

import math

import numpy as np

from fitpath.inference.arrays import Floats
from fitpath.inference.columns import Column
from fitpath.inference.errors import InputError
from fitpath.inference.text import parse_number


def compute_times(column: Column, values: Floats) -> Floats:
    """Return numbers that increase with time, from the parsed `values` of `column`."""
    if column.kind == "category":
        if labels := [level for level in column.levels if math.isinf(parse_number(level))]:
            raise InputError(
                f"validation.column: '{column.name}' contains text such as {labels[0]!r}, whose "
                "order in time is not known. Use numbers, dates or periods such as 2021-Q1; or "
                "sort the rows, and omit validation.column."
            )
        values = np.array([parse_number(level) for level in column.levels])[values.astype(int)]
    if column.kind != "date" and _end_in_years(values):
        raise InputError(
            f"validation.column: '{column.name}' seems to contain dates that end in the year, "
            "which as numbers are out of order. Give their pattern, as in data.date_format=%m.%Y."
        )
    return values


def _end_in_years(numbers: Floats) -> bool:
    """True for 012021, 31122021 and 01.2021, but not for 202101."""
    digits = numbers * 10_000 if (numbers % 1).any() else numbers
    prefixes, suffixes = np.divmod(np.unique(digits).round(), 10_000)
    are_years = ((suffixes >= 1950) & (suffixes < 2100)).all() and prefixes.max() <= 3112
    return bool(are_years and len(set(prefixes)) > 2)
