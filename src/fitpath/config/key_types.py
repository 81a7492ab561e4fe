"""What a config key's declared type says about the text that is written for it."""

from types import UnionType
from typing import Any, get_args, get_origin

from fitpath.config.schema import FACTORY_KEYS, KEY_TYPES


def get_key_type(key: str) -> Any:
    """The declared type of a dotted key, without `| None`. None for an undeclared key."""
    key_type = KEY_TYPES.get(key)
    if isinstance(key_type, UnionType):
        members = [member for member in get_args(key_type) if member is not type(None)]
        return members[0] if len(members) == 1 else Any
    return key_type


def get_mapping_value_type(key: str) -> Any:
    """The type of the values, if `key` accepts a mapping from column or level names; else None."""
    key_type = get_key_type(key)
    if get_origin(key_type) is dict:
        return get_args(key_type)[1]
    return Any if key_type in (Any, dict) and key not in FACTORY_KEYS else None
