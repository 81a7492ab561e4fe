"""Resolving the column names in the settings to each column's role."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from fitpath.inference.errors import InputError, format_suggestion
from fitpath.inference.parse import match_names, normalize_name
from fitpath.reading.blocks import Source
from fitpath.settings import TableSettings


@dataclass(frozen=True)
class Roles:
    """The uses of a source's columns, by name."""

    by_name: dict[str, str]  # the role of each column that has to be read, in the source's order
    target: str
    vectors: dict[str, str]  # by setting, the single columns whose values stay in memory
    features: set[str]
    categorical: set[str]
    ordinal: dict[str, Any]  # a list of levels, or "sorted"; from data.ordinal, else the source


def assign_roles(source: Source, settings: TableSettings, key_column: str) -> Roles:
    """Match the names in `settings`, and `key_column` (validation.column), to those of `source`."""
    if settings.test_path and settings.test_column:
        raise InputError("Give data.test_path or data.test_column, not both.")
    keys = _find_names(source, "validation.column", [key_column])
    features = _find_names(source, "data.features", settings.features)
    dropped = _find_names(source, "data.drop", settings.drop)
    roles = dict.fromkeys(keys, "split")
    roles |= {name: "input" for name in features or source.names if name not in dropped}
    vectors = {"validation.column": keys[0]} if keys else {}
    setting_by_name = dict.fromkeys(features, "data.features")
    for role, setting, requested in (
        ("target", "data.target", settings.target),
        ("weight", "data.weight", settings.weight),
        ("frequency", "data.frequency", settings.frequency),
        ("exposure", "data.exposure", settings.exposure),
        ("split", "data.test_column", settings.test_column),
    ):
        for name in _find_names(source, setting, [requested]):
            is_key = role == "target" and name in keys
            other_setting = "validation.column" if is_key else setting_by_name.get(name)
            if other_setting and (role, other_setting) != ("exposure", "data.features"):
                raise InputError(f"'{name}' cannot be in both {setting} and {other_setting}.")
            roles[name], setting_by_name[name], vectors[setting] = role, setting, name

    categorical = _find_names(source, "data.categorical", settings.categorical)
    ordinal_names = _find_names(source, "data.ordinal", settings.ordinal)
    for name in ordinal_names:
        if roles.get(name, "input") != "input" and name in setting_by_name:
            raise InputError(
                f"'{name}' cannot be in both data.ordinal and {setting_by_name[name]}."
            )
    for name in categorical:
        if roles.get(name) in ("weight", "frequency", "exposure"):
            raise InputError(
                f"'{name}' cannot be in both data.categorical and {setting_by_name[name]}."
            )
    declared_orders = {
        name: levels
        for index, levels in source.level_orders.items()
        if roles.get(name := source.names[index]) == "input" and name not in (*keys, *categorical)
    }
    return Roles(
        by_name={name: roles[name] for name in source.names if name in roles},
        target=vectors["data.target"],
        vectors=vectors,
        features=set(features),
        categorical=set(categorical),
        ordinal=declared_orders | dict(zip(ordinal_names, settings.ordinal.values(), strict=False)),
    )


def _find_names(source: Source, setting: str, requested: Iterable[object]) -> list[str]:
    """Return the source's spelling of each of the column names `requested` by `setting`."""
    names = [normalize_name(name) for name in requested if name != ""]
    indices = match_names(source.names, names) if names else {}
    for name in names:
        if name not in indices:
            hint = format_suggestion(name, source.names)
            if source.separator and hint.startswith("Choose"):
                hint += " If these look wrong, set data.header, data.separator or data.encoding."
            raise InputError(f"{setting}: {source.name} has no column '{name}'. {hint}")
    return [source.names[indices[name]] for name in names]
