"""The config's sections: checking their keys and types against the settings' dataclasses."""

import inspect
import json
from annotationlib import Format
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import MISSING, dataclass, fields
from functools import cache, partial
from typing import Any, cast

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from fitpath.config.hints import format_key_hint, format_sweep_hint
from fitpath.config.interpolation import escape_interpolations
from fitpath.inference.errors import InputError, format_suggestion
from fitpath.settings import (
    DataSettings,
    GeneratedSettings,
    ModelSettings,
    TableSettings,
    TrainingSettings,
    ValidationSettings,
)
from fitpath.settings.checks import require
from fitpath.settings.defaults import get_option_defaults, read_packaged_config
from fitpath.settings.model import BUILT_IN_TRAINERS

Config = dict[str, Any]

_defaults = read_packaged_config("config")


@dataclass
class TrackingSettings:
    """The MLflow store and experiment. conf/config.yaml describes the keys."""

    uri: str = _defaults["tracking"]["uri"]
    experiment: str = _defaults["tracking"]["experiment"]


@dataclass
class SweepSettings:
    """How a sweep's jobs are run. conf/config.yaml describes the keys."""

    n_jobs: int = _defaults["sweep"]["n_jobs"]
    force: bool = _defaults["sweep"]["force"]
    max_jobs: int = _defaults["sweep"]["max_jobs"]

    def __post_init__(self) -> None:
        valid = self.n_jobs >= 1 or self.n_jobs == -1
        require(valid, "sweep.n_jobs", self.n_jobs, "1 or more, or -1 for every core")
        require(self.max_jobs >= 1, "sweep.max_jobs", self.max_jobs, "1 or more")


SECTIONS: dict[str, type] = {
    "data": TableSettings,
    "model": ModelSettings,
    "training": TrainingSettings,
    "validation": ValidationSettings,
    "tracking": TrackingSettings,
    "sweep": SweepSettings,
}
KEY_TYPES = {
    f"{section}.{field.name}": field.type
    for section, settings_class in (*SECTIONS.items(), ("data", GeneratedSettings))
    for field in fields(settings_class)
}
_BUILT_IN_DATA: dict[str, type] = {
    **dict.fromkeys(("sine", "moons", "hastie"), GeneratedSettings),
    **dict.fromkeys(("diabetes", "iris", "wine", "breast_cancer", "digits"), DataSettings),
}
# A `_target_` beside a section's own keys fills this field, so that one flat file is enough.
_FLAT_FIELDS = {"data": "source", "model": "module"}
FACTORY_KEYS = (
    "data.source",
    "model.module",
    "model.penalty",
    "model.learner",
    "training.optimizer",
)
_TYPE_NAMES = {int: "an integer", float: "a number", bool: "true or false", str: "text"}


def get_defaults(settings_class: type) -> Config:
    """The default of each field of a settings dataclass."""
    return {
        field.name: field.default if field.default_factory is MISSING else field.default_factory()
        for field in fields(settings_class)
    }


def validate_section(section: str, node: object) -> Config:
    """The resolved `node` with every key present and of its declared type, or InputError."""
    if not isinstance(node, dict):
        raise InputError(f"There is no choice {section}={node} here; set its keys one by one.")
    settings_class = _get_settings_class(section, node)
    defaults = get_defaults(settings_class)
    extra = {key: value for key, value in node.items() if key not in defaults}
    is_named = node.get("name") in BUILT_IN_TRAINERS or node.get("module")
    if is_named and extra.get("_target_") in BUILT_IN_TRAINERS.values():
        del extra["_target_"]  # so a stored config holds no internal import path
    if extra and not ("_target_" in extra and section in _FLAT_FIELDS):
        raise _build_unknown_key_error(section, next(iter(extra)), node)
    declared = {key: value for key, value in node.items() if key in defaults}
    if section == "model" and "name" in declared:
        # A user's file of the same name need only hold the keys that differ.
        declared = get_option_defaults(section, declared["name"]) | declared
    if "_target_" in extra:
        declared.setdefault("name", str(extra["_target_"]).rpartition(".")[2])
    return {**_coerce_types(section, settings_class, json.dumps(declared)), **extra}


def build_settings(section: str, values: Config) -> Any:
    """The settings of a validated section, with each `_target_` turned into a factory."""
    settings_class = _get_settings_class(section, values)
    defaults = get_defaults(settings_class)
    arguments = {key: values[key] for key in defaults}
    for key, value in arguments.items():
        if f"{section}.{key}" in FACTORY_KEYS and not (value is None or callable(value)):
            arguments[key] = _build_factory(f"{section}.{key}", value)
    if "_target_" in values:
        arguments[_FLAT_FIELDS[section]] = _build_flat_factory(section, values, defaults)
        if section == "data":
            arguments["path"] = ""  # `path` is an argument of the user's class
    return settings_class(**arguments)


def flatten_config(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Dotted keys with their values. A mapping such as class weights is one value."""
    for key, value in config.items():
        if isinstance(value, dict) and (not prefix or "_target_" in value):
            yield from flatten_config(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _get_settings_class(section: str, node: Config) -> type:
    if section == "data" and "_target_" not in node:
        return _BUILT_IN_DATA.get(str(node.get("name")), TableSettings)
    return SECTIONS[section]


@cache  # a sweep's jobs share most of their sections
def _coerce_types(section: str, settings_class: Any, values_json: str) -> Config:
    values = json.loads(values_json)
    try:
        # The values are already resolved, so what looks like an interpolation is text.
        merged = OmegaConf.merge(
            OmegaConf.structured(settings_class), escape_interpolations(values)
        )
        return cast("Config", OmegaConf.to_container(merged, resolve=True))
    except (OmegaConfBaseException, TypeError) as error:
        key = str(getattr(error, "full_key", "")).partition("[")[0]
        if key not in values:
            raise InputError(f"In {section}: {str(error).splitlines()[0]}") from None
        key_type = KEY_TYPES[f"{section}.{key}"]
        expected = _TYPE_NAMES.get(cast("type", key_type), f"a {key_type}")
        message = f"{section}.{key} must be {expected}, not {values[key]!r}."
        if isinstance(values[key], list) and key_type in _TYPE_NAMES:
            message += f" {format_sweep_hint(f'{section}.{key}', values[key])}"
        raise InputError(message) from None


def _build_unknown_key_error(section: str, key: str, node: Config) -> InputError:
    if f"{section}.{key}" in KEY_TYPES:
        choices = (
            "data=table" if key in get_defaults(TableSettings) else "data=sine, moons or hastie"
        )
        return InputError(
            f"data.{key} is not a key of data={node.get('name')}, but of {choices}: choose that."
        )
    dotted_key = f"{section}.{key}"
    return InputError(f"There is no key {dotted_key}. {format_key_hint(dotted_key, KEY_TYPES)}")


def _build_flat_factory(section: str, values: Config, defaults: Config) -> partial[Any]:
    extra = {key: value for key, value in values.items() if key not in defaults}
    factory = _build_factory(section, extra, defaults)
    # A key that both the class and fitpath know goes to both, once it has been set.
    shared = {
        name: values[name]
        for name, parameter in _get_parameters(factory.func).items()
        if name in defaults
        and name != "name"
        and (values[name] != defaults[name] or parameter.default is parameter.empty)
    }
    return partial(factory, **shared)


def _build_factory(key: str, node: object, sibling_keys: Mapping[str, Any] = {}) -> partial[Any]:
    if not isinstance(node, dict) or "_target_" not in node:
        raise InputError(
            f"{key} needs a class: choose a preset, or set {key}._target_=module.Class."
        )
    target = node["_target_"]
    # Hydra would resolve their interpolations a second time, so plain arguments bypass it.
    plain = {k: v for k, v in node.items() if not k.startswith("_") and "_target_" not in str(v)}
    nested = {name: value for name, value in node.items() if name not in plain}
    try:
        factory = instantiate(nested, _partial_=True, _convert_="all")
    except InstantiationException as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        raise InputError(
            f"Cannot load {key}._target_={target}: {str(cause).splitlines()[0]}. "
            "Its module must be installed, or be in the working directory or a config directory."
        ) from None
    keywords = factory.keywords | deepcopy(plain)
    parameters = _get_parameters(factory.func)
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for name in keywords.keys() - parameters.keys():
            hint = format_suggestion(name, [*parameters, *sibling_keys])
            raise InputError(f"There is no key {key}.{name}: {target} does not take it. {hint}")
    return partial(factory.func, *factory.args, **keywords)


def _get_parameters(target: Any) -> Mapping[str, inspect.Parameter]:
    # A user's annotations may name a type that is imported only under TYPE_CHECKING.
    return inspect.signature(target, annotation_format=Format.FORWARDREF).parameters
