"""Parses the command's overrides, and enumerates the values of those that sweep."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, RangeSweep

from fitpath.config.arguments import quote_text, quote_value
from fitpath.config.hints import format_sweep_hint, format_table_hint
from fitpath.config.schema import FACTORY_KEYS, SECTIONS
from fitpath.inference.errors import InputError

type Overrides = dict[str, Override]  # by key; a later one replaces an earlier one


def parse_overrides(parser: OverridesParser, arguments: Iterable[str], multirun: bool) -> Overrides:
    """Parses `key=value` arguments as they were typed. `multirun` reads commas as sweeps."""
    lines = [_translate_argument(argument, multirun) for argument in arguments]
    overrides = {override.key_or_group: override for override in parser.parse_overrides(lines)}
    for key, override in overrides.items():
        # Hydra would merge the listed files and run only the result.
        if key in (*SECTIONS, "experiment") and isinstance(values := override.value(), list):
            raise InputError(f"{key} takes one choice. {format_sweep_hint(key, values)}")
    return overrides


def select_sweeps(overrides: Overrides) -> Overrides:
    """The overrides that have several values."""
    return {key: override for key, override in overrides.items() if override.is_sweep_override()}


def iter_lines(override: Override) -> Iterator[str]:
    """One override line for each value of a discrete sweep; for any other override, its own."""
    if not override.is_sweep_override():
        yield str(override.input_line)
        return
    if not count_values(override):
        raise InputError(f"The sweep {str(override.input_line).lstrip('+')} has no values.")
    for value in override.sweep_string_iterator():
        yield f"{override.get_key_element()}={value}"


def get_first_point(overrides: Overrides) -> list[str]:
    """The override lines with each discrete sweep at its first value, and no interval."""
    return [
        next(iter_lines(override))
        for override in overrides.values()
        if not override.is_interval_sweep()
    ]


def count_values(override: Override) -> int:
    """The number of values of a discrete sweep. A range is not enumerated."""
    sweep = override.value()
    if not isinstance(sweep, RangeSweep):
        return sum(1 for _ in override.sweep_iterator())
    if not sweep.step or sweep.start is None or sweep.stop is None:
        return 0
    return max(0, math.ceil(round((sweep.stop - sweep.start) / sweep.step, 9)))


def format_label(value: Any) -> str:
    """A config value as a run's name shows it: as it would be typed, without quotes."""
    if isinstance(value, list):
        return f"[{','.join(map(format_label, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{format_label(item)}' for key, item in value.items())}}}"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _translate_argument(argument: str, multirun: bool) -> str:
    match = re.fullmatch(r"(\+{0,2})([\w.@/$-]+)=(.*)", argument, re.DOTALL | re.ASCII)
    if not match:
        if argument.startswith("~"):
            return argument
        hint = format_table_hint(argument) or "Quote any that has spaces: 'data.target=Sale price'."
        raise InputError(f"Cannot read '{argument}': write key=value, as in model=lasso. {hint}")
    prefix, key, value = match.groups()
    if key == "data" and (hint := format_table_hint(value)):
        raise InputError(f"There is no choice data={value}. {hint}")
    if key in FACTORY_KEYS and value != "null" and not value.startswith("{"):
        key = key.replace(".", "/")  # model.learner=svc names a file, as model=lasso does
    elif "." in key and key.partition(".")[0] in SECTIONS:
        prefix = "++"  # the schema validates these, including the arguments of a user's class
    elif key.startswith("hydra.job.env_set."):
        # An environment variable is text, and need not exist yet.
        return f"++{key}={quote_text(value)}"
    return f"{prefix}{key}={quote_value(key, value, multirun)}"
