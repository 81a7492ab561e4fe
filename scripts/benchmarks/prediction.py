"""Prediction with a logged model: through MLflow's pyfunc, and through the command."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import Benchmark, register_workload

ROW_COUNT, COLUMN_COUNT, TRAINING_ROW_COUNT = 1_000_000, 20, 2000
PYFUNC_SCRIPT = """
import sys, mlflow, pandas
rows = pandas.read_csv("rows.csv")
model = mlflow.pyfunc.load_model(f"runs:/{sys.argv[1]}/model")
rows.assign(prediction=model.predict(rows)).to_csv("predictions.csv")
"""


def generate_frame(row_count, is_mixed=False):
    """Return numbers; if `is_mixed`, the last five columns are three categories and two dates."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(row_count, COLUMN_COUNT))).add_prefix("x")
    if is_mixed:
        levels = pd.array([f"level {index}" for index in range(12)])
        for name in frame.columns[-5:-2]:
            frame[name] = levels[rng.integers(len(levels), size=row_count)]
        for name in frame.columns[-2:]:
            hours = rng.integers(20_000, size=row_count)
            frame[name] = np.datetime64("2020-01-01", "s") + hours.astype("timedelta64[h]")
    return frame


def train_lasso(frame):
    """Log a lasso of the first rows of `frame` in the working directory; return the run's id."""
    import fitpath

    rows = frame[:TRAINING_ROW_COUNT]
    noise = np.random.default_rng(1).normal(size=len(rows))
    rows = rows.assign(y=rows["x0"] * rows["x1"] - rows["x2"] + noise)
    return fitpath.run("data.target=y model=lasso model.degree=2 training=exact", rows).run_id


def compute_prediction_error(predictions, frame):
    errors = predictions - (frame["x0"] * frame["x1"] - frame["x2"])
    return np.sqrt(np.mean(errors**2))


def build_pyfunc_benchmark(title, frame):
    run_id = train_lasso(frame)
    import mlflow  # after fitpath, which disables its telemetry

    model = mlflow.pyfunc.load_model(f"runs:/{run_id}/model")
    return Benchmark(
        title,
        lambda: model.predict(frame),
        {"the raw model": lambda: model.get_raw_model().predict(frame)},
        {"the raw model": 0.5},
        lambda predictions: compute_prediction_error(predictions, frame),
        "RMSE",
    )


@register_workload("pyfunc")
def build_numeric_pyfunc_benchmark():
    return build_pyfunc_benchmark("pyfunc `predict`, 1,000,000 x 20", generate_frame(ROW_COUNT))


@register_workload("pyfunc_mixed")
def build_mixed_pyfunc_benchmark():
    title = "pyfunc `predict`, 1,000,000 x 20 with categories and dates"
    return build_pyfunc_benchmark(title, generate_frame(ROW_COUNT, is_mixed=True))


@register_workload("predict_command")
def build_predict_command_benchmark():
    frame = generate_frame(TRAINING_ROW_COUNT + 100)
    run_id, rows = train_lasso(frame), frame[TRAINING_ROW_COUNT:].reset_index(drop=True)
    rows.to_csv("rows.csv", index=False)

    def run_program(*arguments):
        subprocess.run(arguments, capture_output=True, check=True)
        return pd.read_csv("predictions.csv")["prediction"]

    program, peer_name = Path(sys.executable).with_name("fitpath"), "`mlflow.pyfunc.load_model`"
    return Benchmark(
        "`fitpath predict`, 100 rows",
        lambda: run_program(program, "predict", run_id, "rows.csv", "-o", "predictions.csv"),
        {peer_name: lambda: run_program(sys.executable, "-c", PYFUNC_SCRIPT, run_id)},
        {peer_name: 2},
        lambda predictions: compute_prediction_error(predictions, rows),
        "RMSE",
        tolerance=1e-12,
    )
