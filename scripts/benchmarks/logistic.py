"""Logistic regression with a choice of lam, against scikit-learn."""

from functools import partial

import numpy as np
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fitpath
from benchmarks import tables
from benchmarks.estimators import CommandClassifier, build_fit_benchmark, build_growth_benchmark
from benchmarks.timing import register_workload

TOLERANCE = 1e-3  # in the log loss: the two choose on different folds and grids


def generate_many_classes():
    return "100 classes of 5,000 x 3", *tables.generate_classes(100)


def generate_many_levels():
    x, y = tables.generate_postcodes()
    return "80,000 rows with 1,030 levels", x, y > 1


LOADERS = {
    "letter": partial(tables.load_classification, "letter", "lettr", (20_000, 16), 26),
    "cut": tables.load_diamond_cuts,
    "classes": generate_many_classes,
    "levels": generate_many_levels,
}
INTERFACES = {
    "": ("`Logistic()`", fitpath.Logistic),
    "_command": ("The fit of `model=logistic`", partial(CommandClassifier, "logistic")),
}


def build_peer(x, **options):
    """Its default metric is accuracy, and its default of 100 iterations stops it unconverged."""
    encoder = StandardScaler()
    if hasattr(x, "columns"):
        scaler = StandardScaler(with_mean=False)
        levels = make_pipeline(OneHotEncoder(handle_unknown="ignore"), scaler)
        is_category = make_column_selector(dtype_include="category")
        encoder = make_column_transformer((levels, is_category), remainder=encoder)
    search = LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000, **options)
    return make_pipeline(encoder, search)


def build_logistic_benchmark(title, estimator, x, y, **options):
    peer = build_peer(x, **options)
    return build_fit_benchmark(
        title, estimator, "LogisticRegressionCV", peer, x, y, 2, "log loss", TOLERANCE
    )


def build_default_benchmark(table, interface):
    (name, x, y), (label, create_estimator) = LOADERS[table](), INTERFACES[interface]
    return build_logistic_benchmark(f"{label}, {name}", create_estimator(), x, y)


for table in LOADERS:
    for interface in INTERFACES:
        register = register_workload(f"logistic_{table}{interface}")
        register(partial(build_default_benchmark, table, interface))


@register_workload("logistic_choice")
def build_logistic_choice_benchmark():
    name, x, y = tables.load_classification("spam", "spam", (4601, 57), 2)
    lams, folds = np.logspace(4, -4, 10), StratifiedKFold(5, shuffle=True, random_state=0)
    title = f"Logistic, the same 10 lams and 5 folds, {name}"
    estimator = fitpath.Logistic(lams, cv=folds)
    return build_logistic_benchmark(title, estimator, x, y, alphas=lams, cv=folds)


@register_workload("logistic_growth")
def build_logistic_growth_benchmark():
    return build_growth_benchmark("logistic")
