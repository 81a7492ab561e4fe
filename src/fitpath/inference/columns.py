"""The type and format of a table's column, and its stored schema."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

type Kind = Literal["number", "category", "boolean", "date"]
type Label = str | int | float | bool

UNSEEN = -1.0  # the code of a level that the training data did not have
DEFAULT_FIRST_YEAR = 1969  # as in POSIX strptime


@dataclass(frozen=True)
class Column:
    """How one raw column is parsed into float64, in which NaN is a missing value.

    A boolean is 0 or 1, a date is days since 1970 in local time, and a category is its index in
    `levels`, or UNSEEN.
    """

    name: str
    kind: Kind = "number"
    levels: tuple[str, ...] = ()
    decimal: str = ""  # "." or ","; empty if no cell depended on it, and then a point is assumed
    date_format: str = ""  # dmy, mdy, ymd or a strptime pattern, if the dates needed one
    missing: tuple[str, ...] = ()  # additional missing-value markers
    nan_is_missing: bool = False  # a frame's NaN is missing, even if there is a level such as NA
    first_year: int = DEFAULT_FIRST_YEAR  # the earliest year that two digits can denote
    zone: str = ""  # the time zone to which dates with an explicit zone are converted
    ordered: bool = False  # whether the order of `levels` is meaningful
    ignore_case: bool = False  # whether an unseen spelling matches a level in another case
    unit: str = ""  # a suffix of the numbers, such as cc
    duration_format: str = ""  # h:mm:ss, h:mm or m:ss, if the numbers are durations in seconds

    def to_json(self) -> dict[str, Any]:
        """Return this column's entry in model.json."""
        return {
            "name": self.name,
            "kind": self.kind,
            "levels": list(self.levels),
            "decimal": self.decimal,
            "date_format": self.date_format,
            "missing": list(self.missing),
            "gaps": self.nan_is_missing,
            "first_year": self.first_year,
            "zone": self.zone,
            "ordered": self.ordered,
            "ignore_case": self.ignore_case,
            "unit": self.unit,
            "duration_format": self.duration_format,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Column:
        """Restore a column from its entry `stored` in a model.json of any format."""
        return cls(
            name=stored["name"],
            kind=stored["kind"],
            levels=tuple(stored["levels"]),
            decimal=stored["decimal"],
            date_format=stored["date_format"],
            missing=tuple(stored["missing"]),
            nan_is_missing=stored.get("gaps", False),
            first_year=stored.get("first_year", DEFAULT_FIRST_YEAR),
            # Format 1 has no zone: it converted every date with a time zone to UTC.
            zone=stored.get("zone", "UTC"),
            ordered=stored.get("ordered", False),
            ignore_case=stored.get("ignore_case", False),
            unit=stored.get("unit", ""),
            duration_format=stored.get("duration_format", ""),
        )
