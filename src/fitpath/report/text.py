"""Plain-text formatting of numbers, names and tables."""

import math
from collections.abc import Container, Sequence

METRIC_NAMES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "auc": "AUC",
    "f1": "F1",
    "brier": "Brier",
}
# Boosting's normal stopping conditions, by the status text that runs store.
STATUS_TEXTS = {
    "stopped at a perfect learner": "finished: a learner fits every training row",
    "stopped at a learner no better than chance": "finished: no further learner helps",
    "stopped as the row weights collapsed": "finished: the row weights reached their minimum",
}


def format_metric_name(metric: str) -> str:
    """Return the display name of the metric key `metric`."""
    return METRIC_NAMES.get(metric, metric.replace("_", " "))


def format_status(status: str) -> str:
    """Return the display text of a run's `status`."""
    return STATUS_TEXTS.get(status, status)


def format_number(value: float, digits: int = 4) -> str:
    """Format `value` to `digits` significant digits; NaN gives an empty string.

    Magnitudes from 1e-4 up to 1e9 are written without an exponent.
    """
    if math.isnan(value):
        return ""
    if value == 0:
        return "0"
    scientific = f"{value:.{digits - 1}e}"
    if not 1e-4 <= abs(value) < 1e9:
        return scientific
    exponent = int(scientific.partition("e")[2])  # after rounding, so 0.99999 gives 1.000
    return f"{value:,.{max(0, digits - 1 - exponent)}f}"


def format_with_error(value: float, error: float, digits: int = 4) -> str:
    """Format `value` to `digits` significant digits, followed by ± `error` if that is finite."""
    text = format_number(value, digits)
    return f"{text} ± {format_number(error, 2)}" if math.isfinite(error) else text


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Return `count` followed by `noun`, or by `plural` (default: `noun` + "s")."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def shorten_name(name: object, limit: int = 32) -> str:
    """Return `name` as one printable line of at most `limit` characters.

    The middle is elided, because long names often differ only in their suffix.
    """
    text = " ".join("".join(c if c.isprintable() else " " for c in str(name)).split())
    if len(text) <= limit:
        return text
    suffix_length = limit // 3
    return f"{text[: limit - suffix_length - 1]}…{text[-suffix_length:]}"


def find_unused_name(name: str, used_names: Container[str]) -> str:
    """Return the header for the input column `name`, beside the output columns `used_names`."""
    while name in used_names:
        name += "_input"
    return name


def format_name_list(names: Sequence[object], limit: int = 6) -> str:
    """Join the first `limit` of `names` with commas, and count the remainder."""
    text = ", ".join(shorten_name(name) for name in names[:limit])
    return f"{text} and {len(names) - limit:,} more" if len(names) > limit else text


def format_table(rows: Sequence[Sequence[str]], alignments: str = "<") -> list[str]:
    """Return `rows` as lines of aligned columns.

    `alignments` has "<" (left) or ">" (right) for the first columns; the others align right.
    """
    from tabulate import tabulate  # deferred: the import costs 50 ms

    if not rows:
        return []
    sides = ["left" if side == "<" else "right" for side in alignments.ljust(len(rows[0]), ">")]
    table: str = tabulate(rows, tablefmt="plain", colalign=sides, disable_numparse=True)
    return table.split("\n")
