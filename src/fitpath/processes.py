"""Executors: a worker process that never outlives its parent, and a synchronous one."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any


class SynchronousExecutor(Executor):
    """Calls each submitted function immediately, in this process."""

    def submit[**P, T](self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        try:
            future.set_result(fn(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


class WorkerProcess(ProcessPoolExecutor):
    """One process that runs submitted functions in order, after `initializer`.

    `start_method` is multiprocessing's. The process starts with SIGINT and SIGTERM ignored.
    """

    def __init__(self, start_method: str, initializer: Callable[[], None]) -> None:
        context = multiprocessing.get_context(start_method)
        super().__init__(1, context, _initialize_worker, (initializer,))
        self._pid = self.submit(os.getpid)

    def send_signal(self, number: int) -> None:
        """Sends the signal `number` to the process, if it is alive."""
        with suppress(OSError, RuntimeError):
            os.kill(self._pid.result(), number)

    def shutdown(self, wait: bool = True, **_: Any) -> None:
        """Kills the process: callers have awaited their results, and only imports may remain."""
        self.send_signal(getattr(signal, "SIGKILL", signal.SIGTERM))
        super().shutdown(wait)


@contextmanager
def set_environment(variables: dict[str, str]) -> Iterator[None]:
    """Sets environment `variables`, and on exit restores only those."""
    previous = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(previous)


def update_environment(variables: dict[str, str]) -> None:
    """`os.environ.update`, in a form that can be submitted to another process."""
    os.environ.update(variables)


def _initialize_worker(initializer: Callable[[], None]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    initializer()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
