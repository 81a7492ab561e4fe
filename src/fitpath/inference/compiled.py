"""Numba, set up once: compiled code is cached on disk and runs without the GIL."""

from collections.abc import Callable
from typing import Any, Protocol, cast

import numba


class _Decorator(Protocol):
    def __call__[Function: Callable[..., Any]](self, function: Function, /) -> Function: ...


def compiled(**options: Any) -> _Decorator:
    """Return a `numba.njit(**options)` that keeps the function's signature for the type checker."""
    settings = {"cache": True, "nogil": True, "error_model": "numpy", **options}

    def decorate[Function: Callable[..., Any]](function: Function) -> Function:
        try:
            return cast("Function", numba.njit(**settings)(function))
        except RuntimeError:  # no writable cache directory, as in a read-only container
            return cast("Function", numba.njit(**{**settings, "cache": False})(function))

    return decorate
