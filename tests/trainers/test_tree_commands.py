import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest


@pytest.mark.long
def test_a_parallel_sweep_logs_members_and_models_that_need_no_fitpath_or_lightgbm(bench):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=200), "town": rng.choice(list("pqr"), 200)})
    frame["y"] = np.abs(frame.a) + (frame.town == "q") + rng.normal(0, 0.2, 200)
    frame[:150].to_csv(bench.directory / "train.csv", index=False)
    frame[150:].to_csv(bench.directory / "test.csv", index=False)
    table = "data=table", "data.path=train.csv", "data.test_path=test.csv", "data.target=y"
    sweep = bench.train("-m", *table, "model=gbm,auto", "sweep.n_jobs=2")
    runs = {
        run.data.params["model.name"]: run for run in bench.search_child_runs(sweep.info.run_id)
    }

    metrics, names = runs["auto"].data.metrics, ("lasso", "spline", "gbm")
    assert sum(metrics[f"members/{name}/weight"] for name in names) == pytest.approx(1)
    assert metrics["members/gbm/val_rmse"] == pytest.approx(runs["gbm"].data.metrics["val_rmse"])
    history = bench.client.get_metric_history(
        runs["auto"].info.run_id, "members/gbm/curve/val_rmse"
    )
    assert len(history) > 20

    script = """
import json, sys
sys.modules["fitpath"] = sys.modules["lightgbm"] = None
import mlflow, pandas
rows = pandas.read_csv("test.csv")
print(json.dumps([mlflow.pyfunc.load_model(uri).predict(rows).tolist() for uri in sys.argv[1:]]))
"""
    uris = [f"runs:/{run.info.run_id}/model" for run in runs.values()]
    env = bench.env | {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_ALLOW_PICKLE_DESERIALIZATION": "false",
    }
    command = [sys.executable, "-c", script, *uris]
    stdout = subprocess.check_output(command, cwd=bench.directory, env=env)
    for run, predictions in zip(runs.values(), json.loads(stdout), strict=True):
        rmse = np.sqrt(np.mean((predictions - frame.y[150:]) ** 2))
        assert rmse == pytest.approx(run.data.metrics["test_rmse"])
