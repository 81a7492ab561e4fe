"""The settings' defaults, which are written only in the packaged YAML files."""

from copy import deepcopy
from dataclasses import field
from functools import cache, wraps
from pathlib import Path
from typing import Any

import yaml

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the configs inside the package; a checkout has them at its root.
PACKAGED_CONFIG_DIRECTORY = (
    _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"
)


@cache
def read_packaged_config(name: str) -> dict[str, Any]:
    """Return the content of conf/`name`.yaml, such as "model/ridge"."""
    text = (PACKAGED_CONFIG_DIRECTORY / f"{name}.yaml").read_text(encoding="utf-8")
    return dict(yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))


@cache
def list_options(group: str) -> list[str]:
    """Return the names of the packaged options of a config `group`."""
    return sorted(path.stem for path in (PACKAGED_CONFIG_DIRECTORY / group).glob("*.yaml"))


@cache
def _read_option(group: str, option: str) -> dict[str, Any]:
    content = read_packaged_config(f"{group}/{option}")
    keys = content.get(group, content)  # a global file nests them
    return {k: v for k, v in keys.items() if k != "_target_" and not str(v).startswith("${")}


def get_option_defaults(group: str, option: object) -> dict[str, Any]:
    """Return the literal values in conf/`group`/`option`.yaml; none if that is not packaged."""
    return deepcopy(_read_option(group, option)) if option in list_options(group) else {}


class GroupDefaults:
    """Defaults for omitted keys: that of `option`, or else that of the first other option."""

    def __init__(self, group: str, option: str) -> None:
        self._group = group
        self._values: dict[str, Any] = {}
        for name in (option, *list_options(group)):
            self._values = _read_option(group, name) | self._values

    def __getitem__(self, key: str) -> Any:
        """Return a dataclass field whose default is that of `key`."""
        value = self._values[key]
        if isinstance(value, list | dict):
            return field(default_factory=lambda: deepcopy(value))
        return field(default=value)

    def prefer_named_option[T](self, cls: type[T]) -> type[T]:
        """Decorate a settings dataclass, so that its `name`'s own file overrides these defaults."""
        initialize = cls.__init__

        @wraps(initialize)
        def initialize_option(settings: Any, name: str = vars(cls)["name"], **keys: Any) -> None:
            initialize(settings, **get_option_defaults(self._group, name) | keys | {"name": name})

        cls.__init__ = initialize_option  # type: ignore[assignment,method-assign]
        return cls
