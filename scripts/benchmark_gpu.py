"""Time fits with training.device=cuda beside the same fits on the CPU.

python scripts/benchmark_gpu.py [ROW_COUNT]
"""

import sys
import time

import numpy as np
import torch

from fitpath.experiment.training import train_model
from fitpath.reading.load import build_table_from_frame
from fitpath.selection.folds import make_folds
from fitpath.settings import DataSettings, ModelSettings, Settings, TrainingSettings
from fitpath.trainers import create_trainer

ADAM = {"batch_size": 16_384, "max_steps": 3, "early_stopping": False}
# By title: the fraction of the rows, then the model's and the training's settings.
WORKLOADS = {
    "Lasso, degree 2 (230 terms)": (1, {"degree": 2}, "gd", {}),
    "Lasso, degree 3 (1,770 terms)": (1, {"degree": 3}, "gd", {}),
    "Adam, degree 2, 3 epochs": (0.1, {"degree": 2, "lam": 1}, "adam", ADAM),
}


def generate_table(row_count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, 20))
    y = x[:, 0] * x[:, 1] + x[:, 2] ** 2 - x[:, 3] + rng.normal(size=row_count)
    return build_table_from_frame(x, y, task="regression")


def measure_fit(table, row_count, model, training):
    """Return the seconds of a five-fold fit, and its predictions for the first rows."""
    settings = Settings(DataSettings(clip="range"), ModelSettings("lasso", **model), training)
    rows = np.arange(row_count, dtype=np.int32)
    folds, start = make_folds(table, rows, settings.validation), time.perf_counter()
    fit = train_model(create_trainer(settings), table, rows, folds)
    return time.perf_counter() - start, fit.predictor.predict(table.x[:1000])


def main():
    table = generate_table(int(sys.argv[1]) if sys.argv[1:] else 10_000_000)
    print(f"{torch.cuda.get_device_name()}, {torch.get_num_threads()} CPU threads")
    print("| Fit | Rows | CPU | GPU | Largest difference |\n|---|---|---|---|---|")
    for title, (fraction, model, name, keys) in WORKLOADS.items():
        row_count, results = int(fraction * len(table)), []
        for device in ("cpu", "cuda"):
            training = TrainingSettings(name, device=device, **keys)
            measure_fit(table, 20_000, model, training)  # compiles, and starts CUDA
            results.append(measure_fit(table, row_count, model, training))
        (cpu_seconds, expected), (gpu_seconds, actual) = results
        times, difference = f"{cpu_seconds:.1f} s | {gpu_seconds:.1f} s", np.abs(actual - expected)
        print(f"| {title} | {row_count:,} | {times} | {difference.max():.0e} |", flush=True)


if __name__ == "__main__":
    main()
