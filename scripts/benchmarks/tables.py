"""Public tables from the directory FITPATH_BENCHMARK_DATA, or generated ones of their shape."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification


def _read_public_table(name):
    path = Path(os.environ.get("FITPATH_BENCHMARK_DATA", ""), f"{name}.csv")
    return pd.read_csv(path) if path.is_file() else None


def load_diamonds():
    """Return the name, the inputs (six numeric, then three of category codes) and the prices."""
    if (frame := _read_public_table("diamonds")) is not None:
        numbers = frame[["carat", "depth", "table", "x", "y", "z"]].to_numpy()
        codes = [pd.factorize(frame[name], sort=True)[0] for name in ("cut", "color", "clarity")]
        return "diamonds", np.column_stack([numbers, *codes]), frame["price"].to_numpy(float)
    rng = np.random.default_rng(0)
    numbers = (rng.lognormal(0, 0.4, (53_940, 1)) + rng.normal(0, 0.2, (53_940, 6))).round(2)
    x = np.column_stack([numbers, rng.integers(0, 7, (53_940, 3))])
    return "generated 53,940 rows", x, x[:, 0] ** 2 * (9 + x[:, 7]) + rng.normal(size=53_940)


def load_diamond_cuts():
    """Return the name, a frame of seven numbers and two categories, and five classes."""
    if (frame := _read_public_table("diamonds")) is not None:
        x = frame.drop(columns="cut").astype({"color": "category", "clarity": "category"})
        return "diamonds' cut", x, frame["cut"].to_numpy()
    return load_classification("diamonds", "cut", (53_940, 22), 5)


def generate_classes(class_count, row_count=6250, column_count=3):
    """Return overlapping Gaussian classes of equal size."""
    rng = np.random.default_rng(0)
    y = rng.permutation(row_count) % class_count
    centers = rng.normal(0, 1.5, (class_count, column_count))
    return centers[y] + rng.normal(size=(row_count, column_count)), y


def load_classification(name, target, shape, class_count):
    if (frame := _read_public_table(name)) is not None:
        inputs = frame.drop(columns=[target, "test"], errors="ignore")
        return name, inputs.to_numpy(float), frame[target].to_numpy()
    x, y = make_classification(
        *shape, n_informative=12, n_classes=class_count, n_clusters_per_class=1, random_state=0
    )
    return f"generated {shape[0]:,} x {shape[1]}", x.round(1), y


def generate_sine(row_count, seed=7):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(-2.5, 2.5, row_count))
    return x[:, None], np.sin(2.2 * x) + 0.35 * x + rng.normal(0, 0.22, row_count)


def generate_postcodes(row_count=100_000):
    """Return eight numeric inputs, 30 brands and 1,000 postcodes of skewed frequency, and y."""
    rng, sizes = np.random.default_rng(1), 1 / np.arange(5, 1005)
    zips, brands = (
        rng.choice(1000, row_count, p=sizes / sizes.sum()),
        rng.integers(30, size=row_count),
    )
    x = rng.normal(size=(row_count, 8))
    y = x @ rng.normal(size=8) + rng.normal(size=1000)[zips] + rng.normal(size=30)[brands]
    frame = pd.DataFrame(x).add_prefix("x").assign(zip=zips, brand=brands)
    return frame.astype({"zip": "category", "brand": "category"}), y + rng.normal(size=row_count)
