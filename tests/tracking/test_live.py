"""Curves reach MLflow while a run is RUNNING."""

import time

import numpy as np
import pytest

from fitpath.selection.curve import Curve
from fitpath.tracking import live
from fitpath.tracking.record import RunDirectory, RunMetadata
from fitpath.tracking.runs import begin_run, upload_run


def build_curve(scores):
    fold_scores = np.array([scores], float)
    return Curve("step", np.arange(1, len(scores) + 1), "rmse", fold_scores, fold_scores)


def test_each_curve_in_progress_has_its_own_keys(store, monkeypatch):
    monkeypatch.setattr(live, "WRITE_INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(live, "POLL_INTERVAL_SECONDS", 0.01)
    metadata, record = RunMetadata("run", "fitpath", {}, {}), RunDirectory.create()
    begin_run(store, metadata, record)
    run_id = record.read_run_id()

    def read_points(key):
        return sorted(
            (point.step, point.value) for point in store.client.get_metric_history(run_id, key)
        )

    with live.CurveRecorder(record) as recorder:
        for number, scores in ((1, [9, 8]), (1, [9, 8, 7]), (2, [5, 4, 3, 2])):
            recorder.record_curve(build_curve(scores))
            deadline = time.monotonic() + 60
            while len(read_points(f"live/{number}/curve/val_rmse")) < len(scores):
                assert time.monotonic() < deadline
                time.sleep(0.01)
    record.write(metadata.mark_ended("KILLED"))
    upload_run(store, record, figures=False)
    record.remove()
    assert read_points("live/1/curve/val_rmse") == [(1, 9), (2, 8), (3, 7)]
    assert read_points("live/2/curve/val_rmse") == [(1, 5), (2, 4), (3, 3), (4, 2)]
    assert read_points("curve/val_rmse") == []


@pytest.mark.slow
@pytest.mark.parametrize("sweep", [(), ("-m", "sweep.n_jobs=2")], ids=["single", "sweep"])
def test_a_running_run_has_points_of_its_final_curve(bench, add_net, sweep):
    hold = bench.write_file("hold", "")
    process = bench.start("train", *sweep, *add_net(bench), "model.failure_mode=hang")
    key = "live/1/curve/val_rmse"
    [run] = bench.wait_until(lambda: bench.search_runs(f"metrics.`{key}` > 0"), process)
    assert run.info.status == "RUNNING"
    hold.unlink()
    assert process.wait() == 0, process.stderr.read()
    in_progress, final = (
        {
            (point.step, point.value)
            for point in bench.client.get_metric_history(run.info.run_id, name)
        }
        for name in (key, "curve/val_rmse")
    )
    assert in_progress <= final
