"""Poisson, gamma and Tweedie fits with a choice of lam, against glum where it is installed."""

import importlib.util
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import mean_tweedie_deviance
from sklearn.model_selection import KFold

import fitpath
from benchmarks.estimators import build_fit_benchmark
from benchmarks.timing import register_workload

POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}
ESTIMATORS = {"ridge": fitpath.Ridge, "lasso": fitpath.Lasso}
LAM_COUNT = 50  # of lam=auto


def generate_claims(objective, row_count=250_000):
    """Return ten correlated numbers, four categories with 50 levels in all, and the target."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(row_count, 10)) + 0.5 * rng.normal(size=(row_count, 1))
    x = pd.DataFrame(numbers).add_prefix("number")
    log_mean = numbers @ rng.normal(0, 0.15, 10) - 1
    for size in (5, 10, 15, 20):
        codes = rng.choice(size, row_count, p=rng.dirichlet(np.full(size, 2)))
        x[f"category{size}"] = pd.Categorical(codes)
        log_mean += (rng.normal(0, 0.3, size) * (rng.random(size) < 0.6))[codes]
    mean = np.exp(log_mean)
    if objective == "gamma":
        return x, rng.gamma(1, mean)
    counts = rng.poisson(mean).astype(float)
    return x, counts if objective == "poisson" else rng.gamma(counts, 1)


def build_glm_benchmark(objective, penalty):
    import glum

    (x, y), power, folds = generate_claims(objective), POWERS[objective], KFold(5)
    estimator = ESTIMATORS[penalty](objective=objective, cv=folds)
    peer = glum.GeneralizedLinearRegressorCV(
        family=objective, l1_ratio=float(penalty == "lasso"), cv=folds, n_alphas=LAM_COUNT
    )
    title = f"{objective.title()} {penalty}, 5-fold choice of lam, 200,000 rows with 50 levels"
    benchmark = build_fit_benchmark(title, estimator, "glum", peer, x, y, 2, "RMSE", 1e-4)

    def compute_deviance(model):
        return mean_tweedie_deviance(y[4::5], model.predict(x[4::5]), power=power)

    return replace(benchmark, compute_error=compute_deviance, metric_name="deviance")


if importlib.util.find_spec("glum"):
    for objective in POWERS:
        for penalty in ESTIMATORS:
            register = register_workload(f"{objective}_{penalty}")
            register(partial(build_glm_benchmark, objective, penalty))
