"""Removes credentials from a job's config, and refuses a config from which they are missing."""

import re
from typing import Any

from fitpath.config.key_types import get_mapping_value_type
from fitpath.config.schema import Config, flatten_config
from fitpath.inference.errors import InputError
from fitpath.tracking.secrets import redact

_MASK = "***"
_REMOVED_QUERY = f"?{_MASK}"
_URI_WITH_QUERY = re.compile(r"://[^?\n]*\?")


def redact_config(config: Config, mark_queries: bool = False) -> Config:
    """`config` without credentials. `mark_queries` leaves `?***` where a URI had a query."""
    return {section: _redact(node, section, mark_queries) for section, node in config.items()}


def require_unredacted(config: Config) -> None:
    """Raises InputError if `config` has a value that was redacted when it was logged."""
    for key, value in flatten_config(config):
        if not isinstance(value, str):
            continue
        if "://" in value and value.endswith(_REMOVED_QUERY):
            raise InputError(
                f"The query of {key} was removed from the logged config, as it may hold a token. "
                f"Add the whole address to the command: '{key}=...?QUERY'."
            )
        is_masked = value == _MASK and redact("text", key) == _MASK
        if is_masked or re.search(r"(?i)\b(password|pwd)=\*\*\*", value):
            raise InputError(f"{key} was masked in the logged config. Add {key}=VALUE.")


def _redact(value: Any, key: str, mark_queries: bool) -> Any:
    if isinstance(value, dict):
        if get_mapping_value_type(key):  # its keys are column or class names, even `token`
            return value
        return {name: _redact(item, f"{key}.{name}", mark_queries) for name, item in value.items()}
    redacted = redact(value, key)
    if mark_queries and isinstance(value, str) and _URI_WITH_QUERY.search(value):
        return redacted + _REMOVED_QUERY * (redacted.count("?") < value.count("?"))
    return redacted
