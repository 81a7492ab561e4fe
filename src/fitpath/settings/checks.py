"""Checking one setting, with a message that names its key."""

import math
from collections.abc import Collection
from typing import Any

from fitpath.inference.errors import InputError, format_suggestion


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def is_count(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value >= 1


def require(valid: bool, key: str, value: object, expected: str) -> None:
    if not valid:
        raise InputError(f"{key} must be {expected}, not {value!r}.")


def require_between(key: str, value: Any, low: float, high: float) -> None:
    require(is_number(value) and low <= value <= high, key, value, f"from {low:g} to {high:g}")


def require_choice(key: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{key} cannot be '{value}'. {format_suggestion(str(value), choices)}")
