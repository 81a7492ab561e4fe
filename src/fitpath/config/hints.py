"""Suggests the key or choice that a mistaken one was probably intended to be."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from pathlib import Path

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".xlsx", ".xls")
# Other libraries' names for these keys, which no spelling distance would match.
_KEY_SYNONYMS = {
    "model.lam": ("alpha", "lambda", "C"),
    "training.lr": ("learning_rate",),
    "training.max_steps": ("epochs", "max_epochs", "max_iter"),
    "validation.folds": ("k", "cv", "n_splits"),
}


def format_key_hint(unknown_key: str, known_keys: Collection[str]) -> str:
    """Suggests which of the dotted `known_keys` was intended by `unknown_key`."""
    section, _, name = unknown_key.rpartition(".")
    if (section, name) == ("experiment", "name"):
        return "Did you mean 'tracking.experiment'?"
    # Compared without the section, which would make any two keys similar.
    names = {key: key.rpartition(".")[2] for key in known_keys}
    sibling_names = {key: names[key] for key in known_keys if key.rpartition(".")[0] == section}
    exact_matches = [key for key, synonyms in _KEY_SYNONYMS.items() if name in synonyms]
    exact_matches += [key for key in known_keys if names[key] == name]
    suggestions = (
        exact_matches
        or _find_closest_keys(name, sibling_names)
        or _find_closest_keys(name, names, cutoff=0.8)
    )
    if suggestions:
        return f"Did you mean {' or '.join(map(repr, suggestions))}?"
    if sibling_names:
        return f"Choose from: {', '.join(sibling_names.values())}."
    return "`--cfg job` lists the keys."


def format_sweep_hint(key: str, values: Iterable[object]) -> str:
    """Shows how to sweep `key` over `values`."""
    return f"To run each, write -m {key}={','.join(map(str, values))}."


def format_table_hint(argument: str) -> str:
    """Shows how to train on the file that `argument` names. Empty if it is not a table's name."""
    if Path(argument).suffix.lower() not in _TABLE_SUFFIXES:
        return ""
    return f"To train on that file, write data=table data.path={argument} data.target=COLUMN."


def _find_closest_keys(name: str, names: dict[str, str], cutoff: float = 0.6) -> list[str]:
    matches = get_close_matches(name.lower(), names.values(), n=1, cutoff=cutoff)
    return [key for key, candidate in names.items() if candidate in matches]
