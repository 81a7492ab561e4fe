"""Logs a run's curves while it trains.

The training process writes its latest curve to the run's directory, and the process that began the
run polls that file. A short run ends before either happens.

MLflow cannot delete a point, and a fit may compute several curves before the one that it keeps. So
each curve in progress has keys of its own, `live/N/...`, and never shares those of the final curve.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread
from typing import TYPE_CHECKING, Self

from fitpath.tracking.filesystem import write_atomically
from fitpath.tracking.record import RunDirectory, Series, get_timestamp
from fitpath.tracking.store import TrackingStore

if TYPE_CHECKING:
    from fitpath.selection.curve import Curve

WRITE_INTERVAL_SECONDS = 4.0
POLL_INTERVAL_SECONDS = 2.0
_SNAPSHOT_FILE = "live.json"


class _PeriodicTask:
    """Calls `function` in a thread every `interval` seconds, until `stop`."""

    def __init__(self, interval: float, function: Callable[[], None]) -> None:
        self._stopped = Event()
        self._thread = Thread(target=self._run, args=(interval, function), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _run(self, interval: float, function: Callable[[], None]) -> None:
        while not self._stopped.wait(interval):
            with suppress(Exception):  # the final upload reports a failing disk or store
                function()


class CurveRecorder:
    """A context manager whose `record_curve` receives each curve of a fit as it grows."""

    def __init__(self, record: RunDirectory) -> None:
        self._path = record.path / _SNAPSHOT_FILE
        self._latest_curve: Curve | None = None
        self._written_curve: Curve | None = None
        self._curve_number = 0

    def __enter__(self) -> Self:
        self._task = _PeriodicTask(WRITE_INTERVAL_SECONDS, self._write_snapshot)
        return self

    def __exit__(self, *_: object) -> None:
        self._task.stop()

    def record_curve(self, curve: Curve) -> None:
        """Keeps `curve` for the next snapshot."""
        self._latest_curve = curve

    def build_series(self) -> Series:
        """The latest curve under the final keys, for a run that ends without a result."""
        return _build_series(self._latest_curve) if self._latest_curve else {}

    def _write_snapshot(self) -> None:
        curve = self._latest_curve
        if curve is None or curve is self._written_curve:
            return
        if self._written_curve is None or not _is_continuation(curve, self._written_curve):
            self._curve_number += 1
        self._written_curve = curve
        prefix = f"live/{self._curve_number}"
        series = {f"{prefix}/{key}": points for key, points in _build_series(curve).items()}
        write_atomically(self._path, json.dumps(series))


_uploaders: dict[Path, _PeriodicTask] = {}


def start_uploading(store: TrackingStore, run_id: str, record: RunDirectory) -> None:
    """Logs the new points of the snapshots in `record` to the run, until `stop_uploading`."""
    last_steps: dict[str, int] = {}

    def upload_snapshot() -> None:
        from mlflow.entities import Metric

        if not (path := record.path / _SNAPSHOT_FILE).exists():
            return
        timestamp = get_timestamp()
        metrics = [
            Metric(key, value, timestamp, step)
            for key, points in json.loads(path.read_bytes()).items()
            for step, value in points
            if step > last_steps.get(key, -1)
        ]
        store.client.log_batch(run_id, metrics, synchronous=True)
        last_steps.update({metric.key: metric.step for metric in metrics})

    _uploaders[record.path] = _PeriodicTask(POLL_INTERVAL_SECONDS, upload_snapshot)


def stop_uploading(record: RunDirectory) -> None:
    """Ends the polling of `record`, if this process started it."""
    if uploader := _uploaders.pop(record.path, None):
        uploader.stop()


def _build_series(curve: Curve) -> Series:
    from fitpath.tracking.contents import build_curve_series  # imports PyTorch

    return build_curve_series(curve)


def _is_continuation(curve: Curve, earlier: Curve) -> bool:
    import numpy as np

    point_count = len(earlier.positions)
    return curve.axis == earlier.axis and all(
        np.array_equal(scores[:, :point_count], earlier_scores, equal_nan=True)
        for scores, earlier_scores in ((curve.train, earlier.train), (curve.val, earlier.val))
    )
