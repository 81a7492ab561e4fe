"""SIGINT and SIGTERM, which are deferred while the tracking store is being updated."""

import multiprocessing
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

# A second signal within this time is the first one again, sent to the whole process group.
_DUPLICATE_SIGNAL_SECONDS = 1.0


@dataclass
class _SignalState:
    number: int = 0
    received_at: float = 0.0
    deferred: bool = False


_state = _SignalState()


def install_handlers(deferred: bool = False) -> None:
    """Makes the first SIGINT, SIGTERM or SIGHUP raise KeyboardInterrupt, unless `deferred`."""
    _state.deferred = deferred
    signal.signal(signal.SIGINT, _handle_signal)
    signal.signal(signal.SIGTERM, _handle_signal)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        signal.signal(signal.SIGHUP, _handle_signal)


def get_received_signal() -> int:
    """The number of the signal that this process has received, or 0."""
    return _state.number


def raise_if_interrupted() -> None:
    """Raises KeyboardInterrupt if a signal has been received."""
    if _state.number:
        raise KeyboardInterrupt


@contextmanager
def defer_signals(defer: bool = True) -> Iterator[None]:
    """Records a signal, and raises KeyboardInterrupt on exit. `defer=False` suspends that."""
    previous, _state.deferred = _state.deferred, defer
    try:
        if not defer:
            raise_if_interrupted()
        yield
    finally:
        _state.deferred = previous
    if not previous:
        raise_if_interrupted()


def _handle_signal(number: int, _frame: object) -> None:
    if not _state.number:
        _state.number, _state.received_at = number, time.monotonic()
        if not _state.deferred:
            raise KeyboardInterrupt
        return
    is_repeat = time.monotonic() - _state.received_at > _DUPLICATE_SIGNAL_SECONDS
    if is_repeat and multiprocessing.parent_process() is None:
        os._exit(128 + number)
