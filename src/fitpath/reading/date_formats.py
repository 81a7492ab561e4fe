"""Inferring how a column writes dates and times: the field order, the century and the zone."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitpath.inference.columns import DEFAULT_FIRST_YEAR, Column
from fitpath.inference.dates import (
    FIELD_ORDERS,
    TIME_OF_DAY_FORMAT,
    parse_datetime,
    parse_days,
    parse_time_of_day,
)
from fitpath.inference.text import DURATION, normalize_level

PACKED_FORMAT = "%Y%m%d"
_PLACEHOLDER_CENTURY = 4000  # marks two-digit years; like 2000, it starts with a leap year
_MONTH_AND_NUMBER = re.compile(r"[A-Za-z]{3,9}[-/ ']\d\d?|\d\d?[-/ ][A-Za-z]{3,9}")


@dataclass(frozen=True)
class FormatAmbiguity:
    """A cell that has two plausible values."""

    cell: str
    advice: str  # the settings that resolve it
    formats: Sequence[str] = ()  # the date formats that fit


def parse_any_date(cell: str) -> float:
    """Return `cell` as days in the first field order that fits, or infinity."""
    days = (parse_days(cell, order) for order in FIELD_ORDERS)
    return next(filter(math.isfinite, days), math.inf)


def fits_pattern(cells: Collection[str], pattern: str) -> bool:
    """Return whether most `cells` match the strptime `pattern`, and need it."""
    texts = map(normalize_level, cells)
    return 2 * sum(parse_days(cell, pattern) != parse_days(cell) for cell in texts) > len(cells)


def are_packed_dates(cells: Collection[str]) -> bool:
    """Return whether the distinct `cells` are five or more dates such as 20210105."""
    return len(cells) >= 5 and all(
        cell[:2] in ("19", "20") and cell.isdigit() and parse_datetime(cell, PACKED_FORMAT)
        for cell in map(normalize_level, cells)
    )


def list_month_patterns(cells: Collection[str]) -> list[str]:
    """For `cells` such as May-23, return the patterns with a year and with a day; else none."""
    matches = [cell for cell in cells if _MONTH_AND_NUMBER.fullmatch(cell)]
    if not matches:
        return []
    example = max(matches, key=len)
    month = "%b" if len(example) <= len("May-23") else "%B"
    template = re.sub(r"\d+", "{}", re.sub("[A-Za-z]+", month, example))
    return [template.format("%y"), template.format("%d")]


def choose_date_format(
    column: Column, cells: Collection[str], requested: str, candidates: Sequence[str] = FIELD_ORDERS
) -> Column | FormatAmbiguity:
    """Return `column` with the one of `candidates` that fits the most `cells`.

    `requested` is data.date_format. In a tie, the format that `column` already has is kept.
    """
    dependent = [cell for cell in cells if math.isinf(parse_days(cell))]
    if not dependent or column.date_format == TIME_OF_DAY_FORMAT:
        return column
    if requested != "auto":
        return replace(column, date_format=requested)
    formats = dict.fromkeys(filter(None, (column.date_format, *candidates)))
    days = {f: np.array([parse_days(normalize_level(c), f) for c in dependent]) for f in formats}
    failure_counts = {f: np.isinf(days[f]).sum() for f in formats}
    best = [f for f in formats if failure_counts[f] == min(failure_counts.values())]
    if failure_counts[best[0]] == len(dependent):  # typos, among dates that need no format
        return column
    differs = np.any([days[f] != days[best[0]] for f in best], axis=0)
    if column.date_format in best or not differs.any():
        return replace(column, date_format=best[0])
    choices = " or ".join(f"data.date_format={f}" for f in best)
    return FormatAmbiguity(min(np.array(dependent)[differs].tolist()), f"Set {choices}.", best)


def infer_time_format(
    column: Column, cells: Collection[str], requested: str, is_target: bool
) -> Column | FormatAmbiguity | None:
    """Return `column` as durations or times of day, or None if its `cells` are neither.

    `requested` is data.time_format. A target cannot be a time of day.
    """
    durations = {cell: match for cell in cells if (match := DURATION.fullmatch(cell))}
    others = [c for c in cells if c not in durations and math.isfinite(parse_time_of_day(c))]
    if len(durations) + len(others) <= 0.9 * len(cells):
        return None
    if not durations and all(math.isfinite(parse_any_date(cell)) for cell in others):  # 10.11.12
        return None
    times_of_day = replace(column, kind="date", date_format=TIME_OF_DAY_FORMAT)
    if others or requested == "clock":
        return times_of_day
    if requested != "auto":
        return replace(column, duration_format=requested)
    two_fields = {cell: match for cell, match in durations.items() if not match[3]}
    has_three_fields = len(two_fields) < len(durations)
    is_duration = is_target or any(int(match[1]) > 24 for match in durations.values())
    if not two_fields:
        return replace(column, duration_format="h:mm:ss") if is_duration else times_of_day
    largest = max(two_fields, key=lambda cell: int(two_fields[cell][1]))
    overflows_into_hours = has_three_fields and 24 < int(two_fields[largest][1]) < 60
    if overflows_into_hours or any(match[4] for match in two_fields.values()):
        return replace(column, duration_format="m:ss")
    if not (is_duration or has_three_fields):
        return times_of_day
    advice = "Set data.time_format=m:ss or h:mm for durations, or clock for times of day."
    return FormatAmbiguity(largest, advice)


def infer_century_and_zone(column: Column, cells: Collection[str]) -> Column:
    """Return `column` with the UTC offset of `cells`, if unique, and their two-digit century."""
    texts = map(normalize_level, cells)
    parsed = [
        d for t in texts if (d := parse_datetime(t, column.date_format, _PLACEHOLDER_CENTURY))
    ]
    offsets = {date.strftime("%z") for date in parsed} - {""}
    if len(offsets) == 1:
        column = replace(column, zone=offsets.pop())
    years = [date.year for date in parsed]
    full_years = [year for year in years if 1900 < year < 2200]  # 1900 and 9999 mean missing
    short_years = [year % 100 for year in years if year - year % 100 == _PLACEHOLDER_CENTURY]
    if len(short_years) > len(full_years):
        return replace(column, first_year=_choose_first_year(short_years))
    if short_years:
        return replace(column, first_year=(min(full_years) + max(full_years)) // 2 - 49)
    return column


def center_century(column: Column, first_day: float, last_day: float) -> Column:
    """Center the window of two-digit years on the training dates, unless they had such years."""
    if column.first_year != DEFAULT_FIRST_YEAR or column.date_format == TIME_OF_DAY_FORMAT:
        return column
    if first_day > last_day:
        return column
    days = np.floor([first_day, last_day]).astype("datetime64[D]")
    years = (days.astype("datetime64[Y]").astype(int) + 1970).clip(1901, 2199)
    return replace(column, first_year=int(years.sum()) // 2 - 49)


def _choose_first_year(short_years: list[int]) -> int:
    """Choose the century that keeps the years contiguous: 45 to 05 are 1945 to 2005."""
    years = np.unique(short_years)
    gaps = np.diff(years, prepend=years[-1] - 100)
    start, span = int(years[gaps.argmax()]), 100 - int(gaps.max())
    starts_before_2000 = start >= 40 or start + span > 68
    return (1900 if starts_before_2000 else 2000) + start - (99 - span) // 2
