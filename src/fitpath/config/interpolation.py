"""Escapes the text that OmegaConf would interpret: `${...}` and the missing value `???`."""

import re
from typing import Any

# OmegaConf has no escape sequence for ???, but does not reinterpret an interpolation's result.
ESCAPED_MISSING_VALUE = "?${oc.select:_undefined_,?}?"


def escape_interpolations(value: Any) -> Any:
    """Text, or a config of lists and dicts, that OmegaConf resolves back to `value`."""
    if isinstance(value, dict):
        return {key: escape_interpolations(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escape_interpolations(item) for item in value]
    if not isinstance(value, str):
        return value
    return ESCAPED_MISSING_VALUE if value == "???" else re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
