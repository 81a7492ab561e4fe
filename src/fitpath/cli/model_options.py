"""The options that `fitpath predict`, `evaluate` and `export` share."""

import re
import shlex
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fitpath.cli.parser import READING_OPTION_HELP
from fitpath.inference.errors import InputError

if TYPE_CHECKING:
    from fitpath.inference.predictor import Predictor


def check_argument_order(options: Namespace) -> None:
    """Raises InputError if `options.run` and `options.table` are swapped."""
    if Path(options.run).is_file() and not Path(options.table).exists():
        swapped = shlex.join([options.table, options.run])
        raise InputError(f"The run comes before the table: fitpath {options.command} {swapped}")


def check_output_path(path: Path) -> None:
    """Raises InputError unless `path`, the value of -o, can be a file."""
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: -o must name a file in a directory that exists.")


def override_threshold(predictor: Predictor, threshold: float | None) -> Predictor:
    """Returns `predictor` with the `threshold` that the flag --threshold gives, if any."""
    if threshold is None:
        return predictor
    if len(predictor.classes) != 2:
        raise InputError("--threshold needs a model of two classes.")
    if not 0 <= threshold <= 1:
        raise InputError(f"--threshold must be a probability from 0 to 1, not {threshold:g}.")
    return replace(predictor, threshold=threshold)


def replace_keys_with_flags(message: str) -> str:
    """The readers' messages name the config keys of `train`, which other commands take as flags."""

    def format_flag(match: re.Match[str]) -> str:
        values = f" {match[2].replace(',', ' ')}" if match[2] else ""
        return f"--{match[1].replace('_', '-')}{values}"

    flags = (*READING_OPTION_HELP, "skip-lines", "missing")
    keys = "|".join(flag.replace("-", "_") for flag in flags)
    return re.sub(rf"\bdata\.({keys})\b(?:=\[([^]]*)\])?", format_flag, message)
