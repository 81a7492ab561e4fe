"""Whole commands on tables whose terms no peer fits in memory: how time and memory grow."""

import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.commands import TRAIN_SCRIPT, build_command
from benchmarks.timing import track_peak_memory

ROW_COUNTS, GROUP_ROWS = (1_000_000, 10_000_000), 250_000
TERM_COUNT, GRAM_BLOCK_ROWS = 230, 20_000  # 20 inputs at degree 2
MODELS = {"Lasso of degree 2": ["model=lasso", "model.degree=2"], "Spline": ["model=spline"]}


def write_table(path, row_count):
    """Write 20 inputs, and a target with noise of SD 1."""
    rng, names = np.random.default_rng(0), [*(f"x{index}" for index in range(20)), "y"]
    with pq.ParquetWriter(path, pa.schema(dict.fromkeys(names, pa.float64()))) as writer:
        for _ in range(row_count // GROUP_ROWS):
            x = rng.normal(size=(20, GROUP_ROWS))
            y = x[0] * x[1] + x[2] ** 2 - x[3] + rng.normal(size=GROUP_ROWS)
            writer.write_table(pa.table([*x, y], names))


def measure_gram_seconds(row_count):
    """Return the time of X'X alone, on terms that are already in memory."""
    terms = np.random.default_rng(0).normal(size=(GRAM_BLOCK_ROWS, TERM_COUNT))
    start = time.perf_counter()
    for _ in range(row_count // GRAM_BLOCK_ROWS):
        terms.T @ terms
    return time.perf_counter() - start


def iter_measurements():
    """Yield the model, rows, seconds, their ratio to X'X for the lasso, peak MB and test RMSE."""
    path = Path("table.parquet").absolute()
    for row_count in ROW_COUNTS:
        write_table(path, row_count)
        for title, overrides in MODELS.items():
            data = ["data=table", f"data.path={path}", "data.target=y"]
            with track_peak_memory() as peak:
                start = time.perf_counter()
                lines = build_command(TRAIN_SCRIPT, *data, *overrides)().splitlines()
                seconds = time.perf_counter() - start
            scores = next(line.split() for line in lines if line.strip().startswith("RMSE"))
            ratio = seconds / measure_gram_seconds(row_count) if "Lasso" in title else None
            yield title, row_count, seconds, ratio, peak[0], scores[-2]
