"""Lasso paths of 100 values on standardised data, scored by their maximum duality gap."""

import importlib.util
import multiprocessing
import shutil
import subprocess
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn import linear_model
from sklearn.datasets import load_diabetes
from sklearn.preprocessing import PolynomialFeatures, scale

import fitpath
from benchmarks.tables import generate_sine
from benchmarks.timing import Benchmark, TimedResult, register_workload

PEER_TIMEOUT_SECONDS = 20.0
GLMNET_SCRIPT = """
library(glmnet); n <- {rows}; p <- {columns}
x <- matrix(readBin("x", "double", n * p), n); y <- readBin("y", "double", n)
glmnet.control(fdev = 0, devmax = 1)
fit <- function() glmnet(x, y, lambda = readBin("lams", "double", 100) / n,
                         standardize = FALSE, intercept = FALSE)
invisible(glmnet(x[1:20, 1:2], y[1:20])); start <- Sys.time(); path <- fit()
cat(as.numeric(Sys.time() - start, units = "secs")); writeBin(as.vector(as.matrix(path$beta)), "w")
"""


def solve_glmnet(x, y, lams):
    with tempfile.TemporaryDirectory() as directory:
        for name, values in {"x": x.T, "y": y, "lams": lams}.items():
            values.tofile(Path(directory, name))
        Path(directory, "fit.R").write_text(GLMNET_SCRIPT.format(rows=len(x), columns=x.shape[1]))
        process = subprocess.run(
            ["Rscript", "fit.R"], cwd=directory, capture_output=True, check=True
        )
        return TimedResult(
            np.fromfile(Path(directory, "w")).reshape(-1, x.shape[1]), float(process.stdout)
        )


def solve_lars(x, y, lams):
    alphas = lams / len(y)
    knots, _, weights = linear_model.lars_path(
        x, y, Gram="auto", method="lasso", alpha_min=alphas[-1], max_iter=10_000
    )
    positions = np.interp(-alphas, -knots, np.arange(len(knots)))
    lower_indices, fractions = positions.astype(int), positions % 1
    upper_indices = np.ceil(positions).astype(int)
    return (weights[:, lower_indices] * (1 - fractions) + weights[:, upper_indices] * fractions).T


def solve_celer(x, y, lams):
    from celer import celer_path

    return celer_path(x, y, "lasso", alphas=lams / len(y))[1].T


def solve_skglm(x, y, lams):
    from skglm import Lasso

    return Lasso(fit_intercept=False).path(np.asfortranarray(x), y, lams / len(y))[1].T


def _run_timed(solve, x, y, lams):
    warnings.simplefilter("ignore")
    start = time.perf_counter()
    return TimedResult(solve(x, y, lams), time.perf_counter() - start)


def solve_with_timeout(solve, x, y, lams):
    """Solve in a subprocess, as coordinate descent can take many minutes on polynomial terms."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(_run_timed, (solve, x, y, lams[:2]))  # imports and JIT compilation
        try:
            return pool.apply_async(_run_timed, (solve, x, y, lams)).get(PEER_TIMEOUT_SECONDS)
        except multiprocessing.TimeoutError:
            return TimedResult(None, PEER_TIMEOUT_SECONDS)


def find_peer_solvers():
    solvers = {
        "lars_path": solve_lars,
        "lasso_path": lambda x, y, lams: linear_model.lasso_path(x, y, alphas=lams / len(y))[1].T,
    }
    probe_command = ["Rscript", "-e", "library(glmnet)"]
    if (
        shutil.which("Rscript")
        and not subprocess.run(probe_command, capture_output=True).returncode
    ):
        solvers["glmnet"] = solve_glmnet
    for package, solve in {"celer": solve_celer, "skglm": solve_skglm}.items():
        if importlib.util.find_spec(package):
            solvers[package] = partial(solve_with_timeout, solve)
    return solvers


def build_path_benchmark(title, x, y, target_speedups):
    x, y = scale(x), y - y.mean()
    lams = np.abs(y @ x).max() * np.geomspace(1, 1e-2 if x.shape[1] > len(x) else 1e-4, 100)

    def compute_max_gap(weights):
        if np.shape(weights) != (len(lams), x.shape[1]):
            return np.nan
        residuals = y - weights @ x.T
        duals = residuals * np.minimum(1, lams / np.abs(residuals @ x).max(axis=1))[:, None]
        primal = (residuals**2).sum(axis=1) / 2 + lams * np.abs(weights).sum(axis=1)
        return (primal - duals @ y + (duals**2).sum(axis=1) / 2).max() / (y @ y / 2)

    def run_fitpath():
        return fitpath.lasso_path(x, y, lams).coefficients

    peers = {name: partial(solve, x, y, lams) for name, solve in find_peer_solvers().items()}
    if "X'X alone" in target_speedups:
        peers["X'X alone"] = lambda: x.T @ x
    return Benchmark(
        f"Lasso path, {title}",
        run_fitpath,
        peers,
        target_speedups,
        compute_max_gap,
        "gap",
        max_error=1e-8,
    )


@register_workload("lasso_sine")
def build_lasso_sine_benchmark():
    x, y = generate_sine(2000)
    return build_path_benchmark("sine, 2,000 x 15", x ** np.arange(1, 16), y, {"lars_path": 5})


@register_workload("lasso_diabetes")
def build_lasso_diabetes_benchmark():
    x, y = load_diabetes(return_X_y=True)
    terms = PolynomialFeatures(3, include_bias=False).fit_transform(x)
    return build_path_benchmark("diabetes at degree 3, 442 x 285", terms, y, {"lasso_path": 20})


def add_sparse_target(x):
    rng = np.random.default_rng(1)
    weights = np.zeros(x.shape[1])
    weights[rng.choice(len(weights), 30, replace=False)] = rng.normal(size=30)
    return x, x @ weights + rng.normal(size=len(x))


@register_workload("lasso_tall")
def build_lasso_tall_benchmark():
    inputs = np.random.default_rng(0).normal(size=(100_000, 20))
    terms = PolynomialFeatures(2, include_bias=False).fit_transform(inputs)
    return build_path_benchmark("100,000 x 230", *add_sparse_target(terms), {"X'X alone": 1 / 1.25})


@register_workload("lasso_wide")
def build_lasso_wide_benchmark():
    x = np.random.default_rng(0).normal(size=(500, 10_000))
    return build_path_benchmark("500 x 10,000", *add_sparse_target(x), {"lars_path": 2})
