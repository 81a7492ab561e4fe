"""The error for invalid input, and suggestions for its messages."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad data or settings. The message names the cause and the fix; no traceback is shown."""


def format_suggestion(typed: str, known: Iterable[str]) -> str:
    """Return a sentence with the entry of `known` nearest to `typed`, or else the first few."""
    names = {name.casefold(): name for name in known}
    if close := get_close_matches(typed.casefold(), names, n=1):
        return f"Did you mean '{names[close[0]]}'?"
    shown = [name if len(name) <= 40 else f"{name[:37]}..." for name in names.values()]
    return f"Choose from: {', '.join(shown[:12])}{', ...' if len(shown) > 12 else '.'}"
