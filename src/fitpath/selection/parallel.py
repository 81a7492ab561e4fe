"""Working on several folds at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

from fitpath.inference.threads import (
    SharedLimit,
    get_core_count,
    limit_torch_threads,
    run_parallel_torch,
    run_sequential,
)


@cache
def _get_controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_limit_blas_threads = SharedLimit(
    lambda count: _get_controller().limit(limits=count).restore_original_limits
)


def run_folds_parallel(task: Callable[[int], object], count: int) -> None:
    """Run `count` tasks, dividing the cores among them: folds scale better than BLAS does."""
    if count < 2:
        run_sequential(task, count)
        return
    core_count = min(get_core_count(), torch.get_num_threads())  # 1 inside limit_to_one_core
    threads_each = max(1, core_count // count)
    with _limit_blas_threads(threads_each):
        run_parallel_torch(task, count, threads_each)


@contextmanager
def limit_to_one_core() -> Iterator[None]:
    """Limit BLAS and PyTorch, for work so small that waking their threads takes longer."""
    with _limit_blas_threads(1), limit_torch_threads(1):
        yield
