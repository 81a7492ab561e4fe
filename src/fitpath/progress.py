"""How long work tells its caller where it is."""

from collections.abc import Callable
from threading import Lock

Progress = Callable[[str, int, int], None]
"""Called with the stage's name, the amount done and the total, which is 0 if it is unknown."""

PERCENT = -1  # in place of the total: the amount done is a percentage


def ignore_progress(stage: str, done: int, total: int) -> None:
    """The Progress that shows nothing."""


def create_counter(progress: Progress, stage: str, total: int) -> Callable[[int], None]:
    """Return a function by which several threads add to a reported percentage of `total`."""
    done, lock = 0, Lock()

    def add_done(count: int) -> None:
        nonlocal done
        with lock:
            done += count
            progress(stage, 100 * done // total, PERCENT)

    return add_done
