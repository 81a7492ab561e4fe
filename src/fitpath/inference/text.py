"""Parsing one trimmed text cell as a number, a duration, a boolean or a level."""

import math
import re
from unicodedata import normalize

UNREADABLE = math.inf  # tables never contain infinity, so it can mark a cell that failed to parse

BLANK_MARKERS = ("", "?")  # missing in every kind of column
# Missing among numbers, dates and booleans, but levels in a category. pandas reads them as NaN.
NA_MARKERS = ("NA", "None", "N/A", "n/a", "NULL", "null", "NaN", "nan", "<NA>", "#N/A", "#NA")
MISSING_MARKERS = (
    *BLANK_MARKERS,
    *NA_MARKERS,
    *("-", "--", "\N{EN DASH}", "\N{EM DASH}"),
    *("na", "none", "Null", "NAN", "NaT", "n.a.", "\\N", "."),
)

BOOLEAN_VALUES = {
    **dict.fromkeys(("true", "t", "yes", "y"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n"), 0.0),
}
ZERO_PADDED = re.compile(r"0\d+")  # a code such as 007
LONG_INTEGER = re.compile(r"\d{16,}")  # float64 may round it
DURATION = re.compile(r"(\d{1,6}):([0-5]\d)(?::([0-5]\d))?(\.\d+)?")

_CURRENCY = r"(?:[$€£¥₩₹원]|(?<![^\s(-])(?:USD|EUR|GBP|CHF|JPY|KRW)(?![^\s)]))"
_OPTIONAL_CURRENCY = rf"(?:{_CURRENCY}\s*)?"
_ACCOUNTING_ZERO = re.compile(rf"{_CURRENCY}\s*-|-\s*{_CURRENCY}")
_CURRENCY_BEFORE_PARENTHESIS = re.compile(rf"^({_CURRENCY})\s*\(")
_GROUP_SEPARATORS = " '\N{RIGHT SINGLE QUOTATION MARK}"
_NUMBER_PATTERNS = {
    mark: re.compile(
        rf"(?P<open>\()?{_OPTIONAL_CURRENCY}(?P<sign>[-+\u2212])?{_OPTIONAL_CURRENCY}"
        rf"(?=[{mark}]?\d)(?P<integer>\d*"
        rf"|[1-9]\d{{0,2}}(?:[{other}{_GROUP_SEPARATORS}]\d{{3}})+"
        rf"|[1-9]\d?(?:,\d\d)+,\d{{3}}(?!,))"  # Indian grouping, as in 12,34,567
        rf"(?:[{mark}](?P<fraction>\d*))?(?:[eE](?P<exponent>[-+]?\d{{1,3}}))?"
        rf"\s?(?:(?P<percent>%)|{_OPTIONAL_CURRENCY})(?(open)\)|(?(sign)|(?P<trailing_minus>-)?))"
    )
    for mark, other in (".,", ",.")
}
_FORMULA_ESCAPE = re.compile(r"^'(?=\s*[-+=@])")


def parse_number(cell: str, decimal: str = ".") -> float:
    """Parse `cell` with the decimal mark `decimal`, or return UNREADABLE.

    Accepts 1,234.5 or 1.234,5, and $12, (12) for -12, and 12% for 0.12.
    """
    if not cell.isascii():  # normalize spaces and full-width digits only: 10² is not 102
        cell = "".join(normalize("NFKC", c) if c.isspace() or c > "\uff00" else c for c in cell)
    if cell.endswith(")"):
        cell = _CURRENCY_BEFORE_PARENTHESIS.sub(r"(\1 ", cell)
    match = _NUMBER_PATTERNS[decimal or "."].fullmatch(cell)
    if not match:
        return 0.0 if _ACCOUNTING_ZERO.fullmatch(cell) else UNREADABLE
    digits = re.sub(r"\D", "", match["integer"])
    exponent = int(match["exponent"] or 0) - (2 if match["percent"] else 0)
    value = float(f"{digits}.{match['fraction'] or 0}e{exponent}")
    is_negative = match["open"] or match["trailing_minus"] or match["sign"] not in (None, "+")
    return -value if is_negative else value


def parse_duration(cell: str, duration_format: str) -> float:
    """Return the seconds in `cell`, or UNREADABLE.

    Three fields are always h:mm:ss. Two fields need a `duration_format` of h:mm or m:ss.
    """
    if not (match := DURATION.fullmatch(cell)):
        return UNREADABLE
    first, second, third, fraction = (float(field or 0) for field in match.groups())
    if match[3] or (duration_format == "h:mm" and not match[4]):
        return 3600 * first + 60 * second + third + fraction
    return 60 * first + second + fraction if duration_format == "m:ss" else UNREADABLE


def parse_boolean(cell: str) -> float:
    """Return 1 or 0 for a `cell` such as yes, F or 1.0; otherwise UNREADABLE."""
    value = BOOLEAN_VALUES.get(cell.lower(), parse_number(cell))
    return value if value in (0, 1) else UNREADABLE


def normalize_text(cell: str) -> str:
    """Normalize the Unicode form of `cell`, and remove the apostrophe that escapes a formula."""
    return _FORMULA_ESCAPE.sub("", normalize("NFC", cell).replace("\N{NO-BREAK SPACE}", " "))


def normalize_level(cell: str) -> str:
    """Normalize `cell` as text, and 2.0 to 2: programs write integer codes so beside a NaN."""
    if cell.endswith(".0"):
        cell = re.sub(r"^(-?\d+)\.0$", r"\1", cell)
    return normalize_text(cell)


def fold_spelling(level: str) -> str:
    """Return a key that ignores the case, character width, spacing and final period of `level`."""
    return " ".join(normalize("NFKC", level).casefold().split()).removesuffix(".")


def compute_natural_key(name: str) -> list[str | int]:
    """Return a sort key for `name` that compares runs of digits by value: A2 precedes A10."""
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
