import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest


@pytest.mark.slow
def test_a_spline_sweep_has_figures_and_a_pyfunc_that_needs_no_fitpath(bench):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.uniform(-1, 1, 200), "side": rng.choice(["a", "b"], 200)})
    truth = np.sin(3 * frame["x"]) * np.where(frame["side"] == "a", 1, -1)
    frame.assign(y=truth + rng.normal(0, 0.1, 200)).to_csv(bench.directory / "t.csv", index=False)
    table = "data=table", "data.path=t.csv", "data.target=y"
    sweep = bench.train("-m", *table, "model=spline", "model.interactions=false,true")
    runs = bench.search_child_runs(sweep.info.run_id)
    paired, additive = sorted(runs, key=lambda run: run.data.metrics["val_rmse"])
    assert (paired.data.metrics["n_pairs"], additive.data.metrics["n_pairs"]) == (1, 0)

    bench.run("figures", paired.info.run_id)
    assert list(bench.get_artifact_path(paired).rglob("*.png"))
    script = f"""
import sys
sys.modules["fitpath"] = None
import mlflow, pandas
model = mlflow.pyfunc.load_model("runs:/{paired.info.run_id}/model")
print(model.predict(pandas.read_csv("t.csv")[["x", "side"]]).tolist())
"""
    env = bench.env | {"MLFLOW_DISABLE_TELEMETRY": "true"}
    stdout = subprocess.check_output([sys.executable, "-c", script], cwd=bench.directory, env=env)
    np.testing.assert_allclose(json.loads(stdout), truth, atol=0.2)
