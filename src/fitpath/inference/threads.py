"""Tasks that release the GIL, run on all cores.

Numba's thread pools are unsafe either across a fork or from several Python threads, and they
spin while they wait, which is very slow on busy cores.
"""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import torch


def get_core_count() -> int:
    """Return the cores that this process may use. A sweep limits its workers through Numba's."""
    return int(os.environ.get("NUMBA_NUM_THREADS") or os.process_cpu_count() or 1)


@cache
def _get_pool(process_id: int, worker_count: int) -> ThreadPoolExecutor:
    """Each process has its own pool, as a fork does not inherit threads."""
    return ThreadPoolExecutor(worker_count, thread_name_prefix="fitpath")


def run_sequential(task: Callable[[int], object], count: int) -> None:
    """Run task(0) to task(count - 1) in this thread."""
    for index in range(count):
        task(index)


def run_parallel(task: Callable[[int], object], count: int) -> None:
    """Run task(0) to task(count - 1) in this thread and in the pool's idle ones.

    Workers that have not started are cancelled and not awaited, so calls may be nested.
    """
    if count == 1:
        task(0)
        return
    core_count, pending, tasks = get_core_count(), iter(range(count)), [task]

    def run_pending() -> None:
        for index in pending:
            tasks[0](index)

    futures = [
        _get_pool(os.getpid(), core_count - 1).submit(run_pending)
        for _ in range(min(core_count, count) - 1)
    ]
    try:
        run_pending()
    finally:
        for _ in pending:  # after an error or Ctrl-C, the workers must find no further task
            pass
        for future in futures:
            if not future.cancel():
                future.result()
        tasks.clear()  # a cancelled call stays in a busy pool's queue, and would keep its arrays


class SharedLimit:
    """A process-wide thread limit that overlapping callers may set; the last one restores it.

    `apply(count)` sets the limit, and returns the function that restores the previous one.
    """

    def __init__(self, apply: Callable[[int], Callable[[], object]]) -> None:
        self._apply, self._lock, self._user_count = apply, threading.Lock(), 0

    @contextmanager
    def __call__(self, count: int) -> Iterator[None]:
        with self._lock:
            restore = self._apply(count)
            if not self._user_count:
                self._restore_original = restore
            self._user_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._user_count -= 1
                (restore if self._user_count else self._restore_original)()


def _set_torch_threads(count: int) -> Callable[[], None]:
    previous = torch.get_num_threads()
    torch.set_num_threads(count)
    return lambda: torch.set_num_threads(previous)


limit_torch_threads = SharedLimit(_set_torch_threads)


def run_parallel_torch(task: Callable[[int], object], count: int, threads_each: int = 1) -> None:
    """`run_parallel`, for tasks that use PyTorch, whose own threads also spin on busy cores."""

    def run_limited(index: int) -> None:
        torch.set_num_threads(threads_each)  # OpenMP stores this for each thread
        task(index)

    with limit_torch_threads(threads_each):
        run_parallel(run_limited, count)
