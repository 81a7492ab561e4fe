"""Quotes override values for Hydra's grammar, so that names work as they are typed."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from fitpath.config.interpolation import ESCAPED_MISSING_VALUE, escape_interpolations
from fitpath.config.key_types import get_key_type, get_mapping_value_type
from fitpath.inference.errors import InputError

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
# A quote opens only at the start of an item: elsewhere it is an apostrophe.
_TOKEN = re.compile(
    rf"(?:^|(?<=[,:\[({{])) *(?:{_QUOTED}) *(?=$|[,:\])}}])|\\[][(){{}},:]|.", re.DOTALL
)
_ESCAPED = re.compile(r"\\[][(){}=,: ]")


def quote_value(key: str, value: str, multirun: bool) -> str:
    """`value` in Hydra's grammar. Where the type of `key` is text, 2024 and null are text too.

    With `multirun`, commas outside brackets and quotes separate the values of a sweep.
    """
    key_type = get_key_type(key)
    is_mapping = get_mapping_value_type(key) is not None and "{" in value.replace("${", "")
    if multirun and (key_type is str or is_mapping):
        value = call[1] if (call := re.fullmatch(r"choice\((.+)\)", value)) else value
    items = [item.strip() for item in _split(value)]
    is_sweep = len(items) > 1 and all(items)
    if key_type is str:
        return ",".join(map(quote_text, items)) if multirun and is_sweep else quote_text(value)
    if is_mapping:
        # Hydra's grammar cannot quote a mapping's keys, so a mapping passes through it as text.
        return ",".join(
            _add_quotes(item) if item.startswith("{") else _quote_nested(item, as_text=False)
            for item in items
        )
    if key_type in (list[str], list[int]):
        if multirun and is_sweep:
            return ",".join(quote_value(key, item, multirun=False) for item in items)
        return _quote_nested(value if _is_list(value) else f"[{value}]", key_type == list[str])
    if key == "model.interactions":
        return ",".join(_quote_nested(item, as_text=_is_list(item)) for item in items)
    return _quote_nested(value, as_text=False)


def format_value(value: object) -> str:
    """A Python value as the right side of an override. Its text is never interpreted."""
    if isinstance(value, str | os.PathLike):
        return _add_quotes(escape_interpolations(str(value)))
    if isinstance(value, Mapping):
        pairs = (f"{_format_key(key)}:{format_value(item)}" for key, item in value.items())
        return f"{{{','.join(pairs)}}}"
    if isinstance(value, Iterable):
        return f"[{','.join(map(format_value, value))}]"
    return "null" if value is None else str(value)


def parse_mappings(section: str, node: Any) -> Any:
    """A section's node in which each mapping that `quote_value` passed as text is a dict."""
    if not isinstance(node, dict):
        return node
    return {name: _parse_mapping(f"{section}.{name}", value) for name, value in node.items()}


def _parse_mapping(key: str, text: Any) -> Any:
    value_type = get_mapping_value_type(key)
    if value_type is None or not isinstance(text, str) or not text.startswith("{"):
        return text
    mapping = {}
    pair = ""
    for item in _split(text[1:].removesuffix("}")):
        pair += item
        *name_parts, value = _split(pair, separator=":")
        if not name_parts:  # the comma is part of a name
            pair += ","
            continue
        name = _unquote(":".join(name_parts))
        if name in mapping:
            raise InputError(f"{key}={text} has the key '{name}' twice.")
        mapping[name], pair = _parse_mapping_value(value.strip(), value_type), ""
    if pair.strip(", ") or not text.endswith("}"):
        raise InputError(
            f"Cannot parse {key}={text}: expected {{NAME:VALUE,NAME:VALUE}}. "
            "Quote a name that has an unmatched bracket."
        )
    return mapping


def _parse_mapping_value(text: str, value_type: Any) -> Any:
    if _is_list(text):
        names = [_unquote(item) for item in _split(text[1:-1])]
        return [] if names == [""] else names
    if value_type is str or not re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", text, re.I | re.ASCII):
        return _unquote(text)
    return _parse_value(text)


def _format_key(key: object) -> str:
    text = str(key)
    return text if re.fullmatch(r"\w+", text, re.ASCII) else format_value(text)


def _quote_nested(value: str, as_text: bool) -> str:
    value = value.strip()
    if not as_text and _is_parsable(value):
        return value
    if len(items := list(_split(value))) > 1:
        return ",".join(_quote_nested(item, as_text) for item in items)
    if _is_list(value):
        return f"[{_quote_nested(value[1:-1], as_text)}]" if value[1:-1].strip() else "[]"
    return quote_text(value)


def quote_text(value: str) -> str:
    """`value` as one string in Hydra's grammar. Interpolations in it are still resolved."""
    if value in ("???", "'???'", '"???"'):
        return _add_quotes(ESCAPED_MISSING_VALUE)
    return value if _is_quoted(value) else _add_quotes(value)


def _add_quotes(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _unquote(text: str) -> str:
    text = text.strip()
    return str(_parse_value(text)) if _is_quoted(text) else text


def _is_quoted(value: str) -> bool:
    """Whether `value` already uses Hydra's quotes or escape sequences."""
    if re.fullmatch(_QUOTED, value, re.DOTALL):
        return True
    return bool(_ESCAPED.search(value)) and _is_parsable(value)


def _is_list(value: str) -> bool:
    return value.strip().startswith("[") and value.strip().endswith("]")


def _split(value: str, separator: str = ",") -> Iterator[str]:
    """The parts between the separators that are outside brackets and quotes."""
    depth, item = 0, ""
    for token in _TOKEN.findall(value):
        if token == separator and not depth:
            yield item
            item = ""
        else:
            depth = max(0, depth + (token in ("(", "[", "{")) - (token in (")", "]", "}")))
            item += token
    yield item


def _parse_value(value: str) -> Any:
    return OverridesParser.create().parse_overrides([f"key={value}"])[0].value()


def _is_parsable(value: str) -> bool:
    try:
        _parse_value(value)
    except HydraException as error:
        # Hydra's own message is the best one for a misused function, such as range(a).
        return "while evaluating" in str(error) and "Unknown function" not in str(error)
    return True
