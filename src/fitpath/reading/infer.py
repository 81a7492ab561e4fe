"""Inferring each column's kind and format from the profile of all its cells."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import pyarrow as pa

from fitpath.inference import text
from fitpath.inference.columns import Column
from fitpath.inference.dates import FIELD_ORDERS, parse_days
from fitpath.inference.errors import InputError
from fitpath.reading import date_formats
from fitpath.reading.date_formats import FormatAmbiguity
from fitpath.reading.decimal_marks import DECIMAL_MARKS, infer_decimal_mark
from fitpath.reading.profiles import ColumnProfile, TableProfile

_MAX_TIME_LEVELS = 96  # up to a timetable of quarter hours, repeated times of day are labels
_MIN_VALUES_WITH_UNIT = 10  # fewer, as in 36 months and 60 months, are labels
_WITH_UNIT = re.compile(r"(.*\d) ?((?:[^\W\d_]|[°µ℃℉'\"])\D{0,11}[23]?)")
_ORDINAL_SUFFIXES = ("st", "nd", "rd", "th")
_CENSORED = re.compile(r"[<>≤≥]=? ?[\d.,]+")

type Counts = Mapping[str, int]


def infer_columns(
    profile: TableProfile,
    columns: Mapping[int, Column],
    fixed: Collection[int] = (),
    target: int | None = None,
    time_format: str = "auto",
) -> dict[int, Column]:
    """Return `columns`, by index, with the kinds and formats that they have in the profiled source.

    Those in `fixed` keep their kind. `target` is the index of a target that may be regressed.
    Raises InputError if a cell is ambiguous.
    """
    source, options = profile.source, profile.options
    results: dict[int, Column | FormatAmbiguity] = {}
    for index, column in columns.items():
        summary = profile.columns[index]
        if index not in fixed:
            results[index] = _infer_kind(column, summary, time_format, index == target)
        elif column.kind == "date" and summary.is_text:
            results[index] = _choose_date_format(column, summary)
        else:
            results[index] = column

    resolved = {j: result for j, result in results.items() if isinstance(result, Column)}
    orders = {column.date_format for column in resolved.values()}.intersection(FIELD_ORDERS)
    numeric = [j for j, column in resolved.items() if column.kind == "number"]
    file_marks = {profile.columns[j].marks.mark for j in numeric} - {""}
    file_marks = file_marks or {summary.marks.mark for summary in profile.columns} - {""}
    expects_comma = source.separator == ";" or any(c.decimal == "," for c in columns.values())

    inferred = {}
    for index, result in results.items():
        summary = profile.columns[index]
        if isinstance(result, FormatAmbiguity):
            if len(orders) == 1 and orders <= set(result.formats):  # a file has one field order
                result = replace(columns[index], kind="date", date_format=min(orders))
        elif result.kind == "number" and options.decimal in DECIMAL_MARKS:
            result = replace(result, decimal=DECIMAL_MARKS[options.decimal])
        elif result.kind == "number" and not result.duration_format:
            result = infer_decimal_mark(
                result, summary.marks, file_marks, source.separator, expects_comma
            )
        if isinstance(result, FormatAmbiguity):
            location = source.locate_cell(index, result.cell)
            raise InputError(
                f"{location}: '{result.cell}' can be read in two ways. {result.advice}"
            )
        if result.kind == "date" and index not in fixed and not summary.has_iso_dates:
            result = date_formats.infer_century_and_zone(result, summary.counts)
        inferred[index] = result
    return inferred


def check_units(profile: TableProfile, index: int) -> None:
    """Raise InputError if the number column `index` mixes currencies, or 12% with 13."""
    summary = profile.columns[index]
    examples = list(summary.symbol_examples.values())
    if "%" in summary.symbol_examples:
        bare = (cell for cell in summary.counts if "%" not in cell)
        examples += [cell for cell in bare if 1 < _parse_magnitude(cell) < math.inf]
    examples = [cell for cell in examples if math.isfinite(_parse_magnitude(cell))]
    if len(examples) > 1:
        raise InputError(
            f"{profile.source.locate_cell(index, examples[1])}: '{examples[1]}' is not in the same "
            f"unit as '{examples[0]}'. Convert the column to one unit, or leave it out (data.drop)."
        )


def check_declared_category(profile: TableProfile, index: int, advice: str) -> None:
    """Raise InputError if the categorical column `index` is measurements with a stray word."""
    counts = profile.columns[index].counts
    words = sorted(cell for cell in counts if math.isinf(_parse_magnitude(cell)))
    if not (0 < len(words) <= 3 and len(counts) >= 20) or _are_codes(counts):
        return
    has_fractions = any(re.search(r"\d[.,]\d*[1-9]", cell) for cell in counts)
    if has_fractions or 2 * len(counts) > sum(counts.values()):
        raise InputError(
            f"{profile.source.locate_cell(index, words[0])}: '{words[0]}' is not a number, unlike "
            f"the other levels of this categorical column. {advice}"
        )


def is_mostly_distinct(summary: ColumnProfile) -> bool:
    """Return whether the column has too many distinct cells, for its length, to be a category."""
    return summary.distinct_count > max(20, summary.filled_count / 2)


def _infer_kind(
    column: Column, summary: ColumnProfile, time_format: str, is_target: bool
) -> Column | FormatAmbiguity:
    counts, requested = summary.counts, summary.date_format
    if summary.arrow_type == pa.bool_():
        return replace(column, kind="boolean")
    if pa.types.is_temporal(summary.arrow_type):
        return replace(column, kind="date", zone=getattr(summary.arrow_type, "tz", None) or "")
    if not counts:  # plain numbers, or no values
        return column
    as_date, as_category = replace(column, kind="date"), replace(column, kind="category")
    if requested == "auto" and date_formats.are_packed_dates(counts):
        return replace(as_date, date_format=date_formats.PACKED_FORMAT)
    if "%" in requested and date_formats.fits_pattern(counts, requested):
        return replace(as_date, date_format=requested)
    if summary.has_iso_dates:
        return as_date
    if _are_booleans(counts):
        return replace(column, kind="boolean")
    if _are_codes(counts):
        return as_category
    if _is_mostly_readable(counts, _parse_magnitude):
        return column
    is_varied = summary.distinct_count > min(_MAX_TIME_LEVELS, summary.filled_count / 2)
    if (is_varied or time_format != "auto") and (
        times := date_formats.infer_time_format(column, counts, time_format, is_target)
    ):
        return times
    if _is_mostly_readable(counts, date_formats.parse_any_date):
        return _choose_date_format(as_date, summary)
    patterns = date_formats.list_month_patterns(counts)
    if patterns and _is_mostly_readable(counts, lambda c: min(parse_days(c, p) for p in patterns)):
        return date_formats.choose_date_format(as_date, counts, "auto", patterns)
    return _infer_quantity(column, summary) or as_category


def _choose_date_format(column: Column, summary: ColumnProfile) -> Column | FormatAmbiguity:
    requested = summary.date_format
    # A pattern applies to the columns that it fits; others may write their dates differently.
    if "%" in requested and not date_formats.fits_pattern(summary.counts, requested):
        requested = "auto"
    return date_formats.choose_date_format(column, summary.counts, requested)


def _infer_quantity(column: Column, summary: ColumnProfile) -> Column | None:
    """Return `column` as a number if its cells are numbers with a unit, or numbers and words.

    Parsing then stops at the first word, because only the user knows whether it means missing.
    """
    counts = summary.counts
    numbers = {cell for cell in counts if math.isfinite(_parse_magnitude(cell))}
    matches = filter(None, map(_WITH_UNIT.fullmatch, counts.keys() - numbers))
    units = {m[0]: m[2] for m in matches if math.isfinite(_parse_magnitude(m[1]))}
    if units:
        ((unit, count),) = Counter(sorted(units.values())).most_common(1)
        readable = numbers | {cell for cell in units if units[cell] == unit}
        is_quantity = count >= _MIN_VALUES_WITH_UNIT and unit not in _ORDINAL_SUFFIXES
        if is_quantity and _is_mostly_readable(counts, lambda c: 0 if c in readable else math.inf):
            # Beside 12k, a bare 900 is in another unit.
            return column if any(map(_parse_magnitude, numbers)) else replace(column, unit=unit)
    word_count = sum(cell not in numbers and not _CENSORED.fullmatch(cell) for cell in counts)
    if len(numbers) >= 5 and not word_count:  # detection limits, as in <0.31
        return column
    has_more_numbers = 2 * len(numbers) > len(counts)
    return column if has_more_numbers and not is_mostly_distinct(summary) else None


def _are_booleans(counts: Counts) -> bool:
    """Single letters count only as a pair: F is also a sex, and F, N and T are three levels."""
    if not all(cell.lower() in text.BOOLEAN_VALUES for cell in counts):
        return False
    initials = {cell[0].lower() for cell in counts}
    return min(map(len, counts)) > 1 or initials in ({"t", "f"}, {"y", "n"})


def _are_codes(counts: Counts) -> bool:
    """Codes have leading zeros, beyond a rare typo, or more digits than float64 distinguishes."""
    if any(re.fullmatch(r"-?\d+[.,]\d+", cell) for cell in counts):
        return False
    long_integers = [cell for cell in counts if text.LONG_INTEGER.fullmatch(cell)]
    if len(set(map(float, long_integers))) < len(long_integers):
        return True
    padded = sum(count for cell, count in counts.items() if text.ZERO_PADDED.fullmatch(cell))
    has_one_length = len(set(map(len, counts))) == 1
    return padded > 0 and (has_one_length or padded > 0.02 * sum(counts.values()))


def _is_mostly_readable(counts: Counts, parse: Callable[[str], float]) -> bool:
    """Return whether the cells that `parse` rejects are more likely to be typos than labels."""
    max_failures = 0.1 * (total := sum(counts.values()))
    distinct_failures = failures = 0
    for cell, count in counts.items():
        if math.isinf(parse(cell)):
            distinct_failures, failures = distinct_failures + 1, failures + count
            if distinct_failures > 10 and failures > max_failures:
                return False
    return failures <= 0.5 * total or len(counts) > 5 * distinct_failures


def _parse_magnitude(cell: str) -> float:
    """Return the absolute value of `cell` under either decimal mark, or infinity."""
    return min(abs(text.parse_number(cell, mark)) for mark in ".,")
