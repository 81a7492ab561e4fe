"""Translates the errors of Hydra, OmegaConf and YAML into short InputErrors."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from hydra.errors import HydraException, MissingConfigException
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from fitpath.config.hints import format_key_hint
from fitpath.config.schema import KEY_TYPES, SECTIONS
from fitpath.inference.errors import InputError, format_suggestion

_EXTRA_BY_PLUGIN = {"joblib": "joblib", "optuna": "optuna", "ray": "ray", "submitit": "slurm"}
_OMITTED_LINE_PREFIXES = ("See https", "object_type", "reference_type")


@contextmanager
def translate_config_errors() -> Iterator[None]:
    """Raises InputError in place of a config library's exception."""
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        raise InputError(_format_error(error)) from None


def _format_error(error: Exception) -> str:
    if isinstance(error, MissingConfigException) and error.options:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        return _format_missing_option(group, option, list(error.options))
    if match := re.match(r"Could not override '([^']+)'", str(error)):
        hint = format_key_hint(match[1], [*SECTIONS, "experiment", "engine", *KEY_TYPES])
        return f"There is no key {match[1]}. {hint}"
    text = f"{error}\n{error.__cause__ or ''}".partition("Config search path:")[0]
    lines = filter(None, map(str.strip, text.splitlines()))
    return "\n".join(line for line in lines if not line.startswith(_OMITTED_LINE_PREFIXES))


def _format_missing_option(group: str, option: str, options: list[str]) -> str:
    if group.startswith("hydra/") and (extra := _EXTRA_BY_PLUGIN.get(option.partition("_")[0])):
        install = f"In fitpath's directory: scripts/setup.sh {extra}, or pip install '.[{extra}]'"
        if extra == "ray" and sys.version_info >= (3, 15):
            return (
                "engine=ray needs Python 3.14, as Ray has no build for later versions. Use "
                f"engine=joblib, or install fitpath on Python 3.14. {install}"
            )
        return f"{option} is not installed. {install}"
    hint = format_suggestion(option, options)
    if group == "experiment":
        hint += f" To name an MLflow experiment, write tracking.experiment={option}."
    return f"There is no choice {group}={option}. {hint}"
