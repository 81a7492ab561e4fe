"""Parsing one trimmed text cell as a date or a time of day."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from .columns import DEFAULT_FIRST_YEAR
from .text import UNREADABLE

FIELD_ORDERS = ("dmy", "mdy", "ymd")
TIME_OF_DAY_FORMAT = "time of day"  # the `date_format` of a column that has times without dates

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, len(name))
}
_TIME = r"(?:(오전|오후) )?(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?"
_ZONE = r"(z|utc|gmt|(?:utc|gmt)?[-+]\d\d:?(?:\d\d)?|(?:utc|gmt)[-+]\d(?::\d\d)?)"
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/.년 ] ?(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
    r"(?:[-/.,월 ] ?(\d{1,4}))?[.월일]?"
    rf"(?:(?:t|,? +){_TIME} ?{_ZONE}?)?"
)
_SAS_DATE = re.compile(r"^(\d\d?)([a-z]{3})(\d{4}|\d\d)(?::| |$)")  # 01MAY2023:10:30:00
_MONTH_AND_YEAR = re.compile(r"(\d\d?)[-/]((?:19|20)\d\d)")
_PERIOD = r"(?P<unit>[qwm])(?P<number>\d\d?)"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_YEAR_AND_PERIOD = re.compile(f"{_YEAR}[-/ ]?{_PERIOD}")
_PERIOD_AND_YEAR = re.compile(f"{_PERIOD}[-/ ]{_YEAR}")
_TIME_OF_DAY = re.compile(_TIME)
_YEAR_DIRECTIVE = re.compile(r"%[YyGcxFD]")
_EPOCH = datetime(1970, 1, 1)
_DAY, _HOUR = timedelta(days=1), timedelta(hours=1)


def parse_days(
    cell: str, date_format: str = "", first_year: int = DEFAULT_FIRST_YEAR, zone: str = ""
) -> float:
    """Return `cell` as days since 1970 in local time, or UNREADABLE.

    01/02/2024 needs a `date_format`. A two-digit year is the first match from `first_year` on.
    A cell that has its own time zone is converted to `zone`, if that is given.
    """
    if date_format == TIME_OF_DAY_FORMAT:
        return parse_time_of_day(cell)
    parsed = parse_datetime(cell, date_format, first_year)
    if parsed is None:
        return UNREADABLE
    if zone and (offset := parsed.utcoffset()) is not None:
        target_zone = _parse_zone(zone)
        # A fixed offset has no daylight saving rules, so a cell within an hour of it is local.
        is_local = is_utc_offset(zone) and offset
        if not (is_local and abs(offset - (target_zone.utcoffset(None) or timedelta())) <= _HOUR):
            try:
                parsed = parsed.astimezone(target_zone)
            except OverflowError:
                return UNREADABLE
    return (parsed.replace(tzinfo=None) - _EPOCH) / _DAY


def parse_time_of_day(cell: str) -> float:
    """Return the time of day `cell` as a fraction of a day, or UNREADABLE."""
    with_colons = re.sub(r"^(\d\d?)\.(\d\d)\.(\d\d)$", r"\1:\2:\3", cell.lower())
    match = _TIME_OF_DAY.fullmatch(with_colons)
    try:
        return (_add_time(_EPOCH, *match.groups()) - _EPOCH) / _DAY if match else UNREADABLE
    except ValueError:
        return UNREADABLE


def parse_datetime(
    cell: str, date_format: str = "", first_year: int = DEFAULT_FIRST_YEAR
) -> datetime | None:
    """Parse `cell` as `parse_days` does, but keep its time zone. Return None on failure."""
    try:
        if "%" in date_format:
            return _parse_by_pattern(cell, date_format, first_year)
        return _parse_by_order(cell.lower(), date_format, first_year)
    except ValueError, KeyError, OverflowError:
        return parse_datetime(cell, "", first_year) if "%" in date_format else None


def is_utc_offset(zone: str) -> bool:
    """Return whether `zone` is a fixed offset such as +0900, and not a zone's name."""
    return zone.startswith(("+", "-"))


def _parse_by_pattern(cell: str, pattern: str, first_year: int) -> datetime | None:
    has_year = _YEAR_DIRECTIVE.search(pattern)
    if has_year:
        parsed = datetime.strptime(cell, pattern)
    else:  # Python 3.15 rejects %d without a year. A leap year admits February 29.
        parsed = datetime.strptime(f"{cell} {1904 if '%d' in pattern else 1900}", f"{pattern} %Y")
    if cell.isdigit() and cell != parsed.strftime(pattern):
        return None  # strptime would accept the price 201012 as 2010-1-2
    if not has_year:  # stored models use strptime's former default year
        return parsed.replace(year=1900, day=min(parsed.day, 28 if parsed.month == 2 else 31))
    if "%y" in pattern:
        return parsed.replace(year=_expand_year(parsed.year, first_year))
    return parsed


def _parse_by_order(cell: str, order: str, first_year: int) -> datetime:
    if period_start := _parse_period_start(cell):
        return period_start
    match = _DATE.fullmatch(cell) or _DATE.fullmatch(_SAS_DATE.sub(r"\1-\2-\3 ", cell).rstrip())
    if not match:
        raise ValueError(cell)
    first, second, third, *time_fields, zone = match.groups()
    if first.isalpha():
        order = "mdy" if third else "my"
    elif len(first) == 4:
        order = "ymd" if third else "ym"
    elif second.isalpha():
        order = "dmy"
    fields = dict(zip(order, filter(None, (first, second, third)), strict=True))
    # Without a day, 2024.5 is a number and Jan-05 is ambiguous.
    if len(fields["y"]) not in ((2, 4) if third else (4,)) or (not third and "." in cell):
        raise ValueError(cell)
    year = int(fields["y"])
    if len(fields["y"]) == 2:
        year = _expand_year(year, first_year)
    month = int(fields["m"]) if fields["m"].isdigit() else _MONTH_NUMBERS[fields["m"]]
    day = datetime(year, month, int(fields.get("d", 1)), tzinfo=_parse_zone(zone) if zone else None)
    if time_fields[1] and int(time_fields[1]) > 24:
        raise ValueError(cell)
    return _add_time(day, *time_fields) if any(time_fields) else day


def _parse_period_start(cell: str) -> datetime | None:
    """Return the first day of a period such as 01/2021, 2021m1, q1 2021 or 2021-w04."""
    if match := _MONTH_AND_YEAR.fullmatch(cell):
        return datetime(int(match[2]), int(match[1]), 1)
    if not (match := _YEAR_AND_PERIOD.fullmatch(cell) or _PERIOD_AND_YEAR.fullmatch(cell)):
        return None
    year, number = int(match["year"]), int(match["number"])
    if match["unit"] != "w":
        return datetime(year, 3 * number - 2 if match["unit"] == "q" else number, 1)
    if number > 53:
        return None
    # Counted from ISO week 1, because other calendars have a week 0 or an additional week 53.
    return datetime.fromisocalendar(year, 1, 1) + timedelta(weeks=number - 1)


def _add_time(day: datetime, *time_fields: str) -> datetime:
    korean_meridiem, hour, minute, seconds, meridiem = time_fields
    hours = int(hour)
    if meridiem := meridiem or korean_meridiem:
        hours = hours % 12 + 12 * (meridiem in ("pm", "오후"))
    # A timedelta admits 24:00, and the later hours of a timetable.
    return day.replace(minute=int(minute)) + timedelta(hours=hours, seconds=float(seconds or 0))


def _expand_year(two_digits: int, first_year: int) -> int:
    return first_year + (two_digits - first_year) % 100


def _parse_zone(name: str) -> tzinfo:
    if match := re.fullmatch(r"(?:utc|gmt)?([-+])(\d\d?):?(\d\d)?", name):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return timezone(-offset if match[1] == "-" else offset)
    return UTC if name.lower() in ("z", "utc", "gmt") else ZoneInfo(name)
