"""AdaBoost, against scikit-learn."""

from dataclasses import replace

import numpy as np
from sklearn import ensemble
from sklearn.base import clone
from sklearn.datasets import make_hastie_10_2
from sklearn.tree import DecisionTreeClassifier

import fitpath
from benchmarks import tables
from benchmarks.estimators import build_fit_benchmark, build_growth_benchmark
from benchmarks.timing import Benchmark, register_workload


def build_boosting_benchmark(title, x, y, target_speedup, round_count, depth=1, tolerance=0.0):
    estimator = fitpath.AdaBoostClassifier(n_estimators=round_count, max_depth=depth)
    tree = DecisionTreeClassifier(max_depth=depth)
    peer = ensemble.AdaBoostClassifier(tree, n_estimators=round_count, random_state=0)
    return build_fit_benchmark(
        f"AdaBoost, {title}",
        estimator,
        "scikit-learn",
        peer,
        x,
        y,
        target_speedup,
        "error",
        tolerance,
    )


def generate_spheres(row_count, column_count):
    x = np.random.default_rng(0).normal(size=(row_count, column_count))
    x = x.astype(np.float32).astype(float)  # scikit-learn's trees round their inputs likewise
    return x, (x[:, :10] ** 2).sum(axis=1) > 9.34


@register_workload("stumps_small")
def build_stumps_small_benchmark():
    return build_boosting_benchmark(
        "400 stumps, hastie 2,000 x 10", *make_hastie_10_2(2500, random_state=1), 50, 400
    )


@register_workload("stumps_large")
def build_stumps_large_benchmark():
    return build_boosting_benchmark("50 stumps, 50,000 x 30", *generate_spheres(62_500, 30), 30, 50)


@register_workload("deep_trees")
def build_deep_trees_benchmark():
    name, x, y = tables.load_classification("letter", "lettr", (20_000, 16), 26)
    # Ties between splits are broken differently, which changes a few rows' predictions.
    return build_boosting_benchmark(
        f"100 trees of depth 12, {name}", x, y, 3, 100, depth=12, tolerance=0.003
    )


@register_workload("regression_trees")
def build_regression_trees_benchmark():
    name, x, y = tables.load_diamonds()
    estimator, peer = fitpath.AdaBoostRegressor(), ensemble.AdaBoostRegressor(random_state=0)
    title = f"AdaBoost.R2, 50 trees of depth 3, {name}"
    benchmark = build_fit_benchmark(title, estimator, "scikit-learn", peer, x, y, 10, "RMSE", 0.0)
    is_test, compute_seed_error = np.arange(len(y)) % 5 == 4, benchmark.compute_error

    def compute_error(model):
        """Both draw random weights, which changes the error by several percent."""
        models = (clone(model).set_params(random_state=seed) for seed in range(8))
        return np.mean(
            [compute_seed_error(seeded.fit(x[~is_test], y[~is_test])) for seeded in models]
        )

    return replace(benchmark, compute_error=compute_error, metric_name="RMSE over 8 seeds")


def build_prediction_benchmark(title, row_count):
    train, (x, y) = generate_spheres(2000, 10), generate_spheres(row_count, 10)
    estimator = fitpath.AdaBoostClassifier(n_estimators=100).fit(*train)
    peer = ensemble.AdaBoostClassifier(n_estimators=100).fit(*train)
    peers, title = {"scikit-learn": lambda: peer.predict(x)}, f"Predicting {title} with 100 stumps"
    return Benchmark(
        title,
        lambda: estimator.predict(x),
        peers,
        {"scikit-learn": 10},
        lambda predictions: np.mean(predictions != y),
        "error",
        1e-5,
    )


@register_workload("predict_one")
def build_predict_one_benchmark():
    return build_prediction_benchmark("1 row", 1)


@register_workload("predict_million")
def build_predict_million_benchmark():
    return build_prediction_benchmark("1,000,000 rows", 1_000_000)


@register_workload("adaboost_growth")
def build_adaboost_growth_benchmark():
    return build_growth_benchmark("adaboost")
