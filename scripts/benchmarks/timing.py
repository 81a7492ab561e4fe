"""Measurement of fitpath and its peers on the same workload."""

import statistics
import threading
import time
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import psutil

REPEAT_BUDGET_SECONDS = 4.0  # for each implementation
MAX_REPEATED_SECONDS = 8.0  # a slower peer is timed once, even if it has a target
MIN_REPEATS, MAX_REPEATS = 3, 15
WORKLOADS = {}


@dataclass
class Benchmark:
    """One workload, with fitpath's implementation of it and those of its peers."""

    title: str
    run_fitpath: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    target_speedups: dict[str, float]  # by the peer's name
    compute_error: Callable[[Any], float] = lambda result: 0.0  # lower is better
    metric_name: str = ""
    tolerance: float = 0.0  # by how much fitpath's error may exceed a peer's
    max_error: float | None = None  # an absolute limit that replaces the comparison with a peer
    reset_state: Callable[[], None] = field(default=lambda: None)  # untimed, before run_fitpath


@dataclass
class TimedResult:
    """A result with its duration, which another process measures without its start-up."""

    result: Any
    seconds: float


@dataclass
class Measurement:
    """One implementation's median time, error and peak memory."""

    seconds: float
    error: float
    megabytes: float


@dataclass
class Comparison:
    """fitpath's measurement and one peer's: a row of the results table."""

    title: str
    peer_name: str
    metric_name: str
    fitpath: Measurement
    peer: Measurement
    target_speedup: float | None
    is_accurate: bool

    @property
    def speedup(self):
        return self.peer.seconds / self.fitpath.seconds


def register_workload(name):
    """A decorator that registers a function, which builds a Benchmark, as the workload `name`."""

    def register(build_benchmark):
        WORKLOADS[name] = build_benchmark
        return build_benchmark

    return register


@contextmanager
def track_peak_memory():
    """Yield a list whose one item becomes the peak growth of RSS in MB, with child processes."""
    process, stop_event, peak = psutil.Process(), threading.Event(), [0.0]
    initial_bytes = process.memory_info().rss

    def poll_memory():
        while True:
            with suppress(psutil.Error):
                processes = [process, *process.children(recursive=True)]
                used_bytes = sum(each.memory_info().rss for each in processes)
                peak[0] = max(peak[0], (used_bytes - initial_bytes) / 1e6)
            if stop_event.wait(0.005):
                return

    thread = threading.Thread(target=poll_memory)
    thread.start()
    try:
        yield peak
    finally:
        stop_event.set()
        thread.join()


def run_benchmark(benchmark):
    """Return a Comparison for each peer. Runs are interleaved, so system load slows all equally."""
    implementations = {"fitpath": benchmark.run_fitpath, **benchmark.peers}
    durations, errors, megabytes = {name: [] for name in implementations}, {}, {}

    def run_timed(name):
        if name == "fitpath":
            benchmark.reset_state()
        start = time.perf_counter()
        result = implementations[name]()
        seconds = time.perf_counter() - start
        return result if isinstance(result, TimedResult) else TimedResult(result, seconds)

    repeated_names = ("fitpath", *benchmark.target_speedups)
    run_timed("fitpath")  # JIT compilation
    for name in implementations:
        start = time.perf_counter()
        with track_peak_memory() as peak:
            timed = run_timed(name)
        errors[name], megabytes[name] = float(benchmark.compute_error(timed.result)), peak[0]
        limit = MAX_REPEATED_SECONDS if name in repeated_names else REPEAT_BUDGET_SECONDS / 2
        if name != "fitpath" and time.perf_counter() - start > limit:
            durations[name] += [timed.seconds] * MIN_REPEATS  # too slow to repeat
    for repeat in range(MAX_REPEATS):
        for name, samples in durations.items():
            has_budget = name in repeated_names and sum(samples) < REPEAT_BUDGET_SECONDS
            if len(samples) < MIN_REPEATS or (repeat >= MIN_REPEATS and has_budget):
                time.sleep(0.15)  # the previous run's BLAS threads are still spin-waiting
                if samples and samples[-1] < 0.01:
                    run_timed(name)  # after the sleep, cache misses would dominate so short a run
                samples.append(run_timed(name).seconds)

    measurements = {
        name: Measurement(statistics.median(samples), errors[name], megabytes[name])
        for name, samples in durations.items()
    }
    return [
        Comparison(
            benchmark.title,
            name,
            benchmark.metric_name,
            measurements["fitpath"],
            measurements[name],
            benchmark.target_speedups.get(name),
            errors["fitpath"] <= (benchmark.max_error or errors[name] + benchmark.tolerance),
        )
        for name in benchmark.peers
    ]
