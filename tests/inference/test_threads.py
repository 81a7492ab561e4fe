import weakref
from functools import partial
from threading import Barrier

import numpy as np

from fitpath.inference.threads import run_parallel


def test_a_nested_call_keeps_no_array_while_the_pool_is_busy(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    barrier, is_released = Barrier(2, timeout=30), []

    def run_outer(index):
        barrier.wait()
        array = np.zeros(2)
        reference = weakref.ref(array)
        run_parallel(partial(np.put, array, v=1), 2)
        assert array.all()
        del array
        is_released.append(reference() is None)
        barrier.wait()

    run_parallel(run_outer, 2)
    assert is_released == [True, True]
