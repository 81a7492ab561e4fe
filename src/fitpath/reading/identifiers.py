"""Recognizing the columns that identify or describe rows instead of measuring them."""

import re

import numpy as np

from fitpath.inference.arrays import Floats
from fitpath.inference.columns import Column
from fitpath.reading.infer import is_mostly_distinct
from fitpath.reading.profiles import ColumnProfile

MAX_LEVELS = 10_000

_IDENTIFIER_NAME = re.compile(
    r"(^|[\W_])(id|[a-z]id(?<!aid|bid|kid|lid|mid)|uuid|guid|no|nr|number|index|idx|order|row|key)\W*$"
    r"|^id[\W_]|^row[_. ]?(names?|num)$|^#$|번호$|^연번$|^순번$"
)
# What pandas, R, Spark and spreadsheets call an unnamed first column.
_GENERATED_NAME = re.compile(
    r"0(\.\d+)*|\.\.\.\d+|index|level_0|rownames|_c0|Column1|X\.\d+|Unnamed\.\.0"
)
_QUANTITY_NAME = re.compile(r"\w[\W_]+(number|index|order|row|key)\W*$")  # as in Reynolds number
_REMARKS_NAME = re.compile(r"comment|remark|\bnotes?\b|description|비고|메모")
_UNPARSED_REASONS = {
    "numbers mixed with text": re.compile(r"^[-+<>~]?[\d.,]+ ?[^\d\s]{1,6}$"),
    "dates or amounts in an unknown style": re.compile(
        r"^\d\d?\W+\w+\W+\d{4}\b|^[^\w#]+\d[\d.,]*$|^\D{1,4} \d+[.,][\d.,]+$"
    ),
}


def is_identifier_name(name: str) -> bool:
    """Return whether the column name `name` looks like an identifier, as patient_id does."""
    return bool(_IDENTIFIER_NAME.search(_split_words(name)))


def is_generated_name(name: str) -> bool:
    """Return whether `name` is one that a tool gives to a column of row numbers."""
    return bool(_GENERATED_NAME.fullmatch(name))


def find_exclusion_reason(column: Column, profile: ColumnProfile) -> str:
    """Return why `column`, summarized by `profile`, is not a usable input; or '' if it is."""
    if column.kind == "number" and profile.values and not column.unit:
        return "identifier" if _are_assigned(np.concatenate(profile.values), column.name) else ""
    if column.kind != "category":
        return ""
    levels, is_named = list(profile.counts), is_identifier_name(column.name)
    has_sentences = sum(level.count(" ") for level in levels) >= 3 * len(levels) > 15
    is_remarks = _REMARKS_NAME.search(_split_words(column.name))
    if has_sentences and (profile.distinct_count > profile.filled_count / 2 or is_remarks):
        return "free text"
    is_unique = len(levels) == profile.filled_count >= (3 if is_named else 10)
    has_too_many_levels = is_named and profile.distinct_count > MAX_LEVELS
    if not (is_unique or has_too_many_levels or is_mostly_distinct(profile)):
        return ""
    for reason, pattern in _UNPARSED_REASONS.items():
        if not is_named and sum(bool(pattern.search(level)) for level in levels) > len(levels) / 2:
            return reason
    return "identifier"


def _are_assigned(values: Floats, name: str) -> bool:
    """Return whether `values` are integers that count up or are unique."""
    values = values[np.isfinite(values)]
    if len(values) <= 2 or (values != np.floor(values)).any():
        return False
    if np.mean(np.diff(values) == 1) > 0.8:
        return True
    if name.startswith("0."):  # pandas' second unnamed column, but also a dose or a wavelength
        return False
    is_unique = len(np.unique(values)) > 0.95 * len(values)
    if not (is_unique and _QUANTITY_NAME.search(_split_words(name))):
        return is_unique
    digit_count = len(f"{values.min():.0f}")
    is_dense = np.ptp(values) < 1.5 * len(values)
    return bool(is_dense or (digit_count >= 6 and values.max() < 10**digit_count))


def _split_words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
