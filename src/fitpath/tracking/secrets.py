"""Redacts credentials from whatever is logged or printed."""

import re
from typing import Any

from fitpath.reading.location import is_url, redact_location, remove_credentials

_PAIR = re.compile(r"(?i)\b(password|pwd)=[^\s;&'\"]+")
_SECRET_KEY = re.compile(r"(?i)(^|[._])(password|passwd|secret|token|(api|access|secret)_?key)$")


def redact(value: Any, key: str = "") -> Any:
    """Text, or a config, without the logins and queries of URIs or the values of secret keys."""
    if isinstance(value, dict):
        return {name: redact(item, str(name)) for name, item in value.items()}
    if value and _SECRET_KEY.search(key):
        return "***"
    if isinstance(value, list):
        return [redact(item) for item in value]
    if isinstance(value, str):
        # A path is one whole URL, even if its file name has spaces.
        text = redact_location(value) if key.endswith("path") and is_url(value) else value
        return _PAIR.sub(r"\1=***", remove_credentials(text))
    return value
