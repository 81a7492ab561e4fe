"""The estimators, against NumPy and scikit-learn."""

from functools import partial

import numpy as np
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

import fitpath
from benchmarks import tables
from benchmarks.timing import Benchmark, register_workload
from fitpath.experiment.training import train_model
from fitpath.inference.parse import parse_frame
from fitpath.reading.load import build_table_from_frame
from fitpath.selection.folds import make_folds
from fitpath.settings import DataSettings, ModelSettings, Settings
from fitpath.settings.defaults import get_option_defaults
from fitpath.trainers import create_trainer


@register_workload("descent")
def build_descent_benchmark():
    (x, y), order = tables.generate_sine(30), np.random.default_rng(1).permutation(30)
    train, val = order[:20], order[20:]

    def run_fitpath():
        parameters = {"solver": "gd", "lr": 0.05, "momentum": False, "patience": 100_000}
        model = fitpath.OLS(degree=15, center=False, cv=[(train, val)], **parameters)
        return model.fit(x, y).curve_.val.min()

    def run_numpy_loop():
        terms = x ** np.arange(1, 16)
        terms = (terms - terms[train].mean(axis=0)) / terms[train].std(axis=0)
        centered = y - y[train].mean()
        x_train, y_train, x_val, y_val = terms[train], centered[train], terms[val], centered[val]
        weights, best_rmse = np.zeros(15), np.inf
        for _ in range(100_000):
            weights -= 0.05 * x_train.T @ (x_train @ weights - y_train) / len(y_train)
            best_rmse = min(best_rmse, np.sqrt(np.mean((x_val @ weights - y_val) ** 2)))
        return best_rmse

    title = "Gradient descent, 100,000 validated steps"
    return Benchmark(
        title, run_fitpath, {"NumPy loop": run_numpy_loop}, {"NumPy loop": 30}, float, "RMSE", 1e-9
    )


def build_fit_benchmark(title, estimator, name, peer, x, y, target_speedup, metric_name, tolerance):
    """Every fifth row is held out to score the fits."""
    is_test = np.arange(len(y)) % 5 == 4
    train, test = (x[~is_test], y[~is_test]), (x[is_test], y[is_test])
    error_functions = {
        "error": lambda model: 1 - model.score(*test),
        "RMSE": lambda model: root_mean_squared_error(test[1], model.predict(test[0])),
        "log loss": lambda model: log_loss(test[1], model.predict_proba(test[0])),
    }
    peers = {name: lambda: peer.fit(*train)}
    return Benchmark(
        title,
        lambda: estimator.fit(*train),
        peers,
        {name: target_speedup},
        error_functions[metric_name],
        metric_name,
        tolerance,
    )


def build_selection_benchmark(estimator, peer, target_speedup):
    name, x, y = tables.load_diamonds()
    x = x[:, :6]
    terms = PolynomialFeatures(3, include_bias=False)
    pipeline = make_pipeline(StandardScaler(), terms, StandardScaler(), peer)
    title = f"{type(estimator).__name__}, 5-fold choice of lam, {name} at degree 3"
    # The two differ in their folds and in where they scale, so they are compared at one lam.
    lam = estimator.fit(x, y).lam_
    is_ridge = isinstance(estimator, fitpath.Ridge)
    fixed_lam_peer = linear_model.Ridge(lam) if is_ridge else linear_model.Lasso(lam / len(y))
    expected = make_pipeline(*pipeline[:-1], fixed_lam_peer).fit(x, y)

    def compute_error(model):
        return root_mean_squared_error(
            y, (estimator if model is estimator else expected).predict(x)
        )

    peers = {type(peer).__name__: lambda: pipeline.fit(x, y)}
    return Benchmark(
        title,
        lambda: estimator.fit(x, y),
        peers,
        dict.fromkeys(peers, target_speedup),
        compute_error,
        "RMSE at our lam",
        0.5,
    )


@register_workload("lasso_choice")
def build_lasso_choice_benchmark():
    return build_selection_benchmark(fitpath.Lasso(degree=3), linear_model.LassoCV(cv=5), 2)


@register_workload("ridge_choice")
def build_ridge_choice_benchmark():
    return build_selection_benchmark(
        fitpath.Ridge(degree=3), linear_model.RidgeCV(np.logspace(-3, 6, 100)), 10
    )


@register_workload("ridge_levels")
def build_ridge_levels_benchmark():
    x, y = tables.generate_postcodes()
    scaled = make_pipeline(OneHotEncoder(handle_unknown="ignore"), StandardScaler(with_mean=False))
    encoder = make_column_transformer((scaled, ["zip", "brand"]), remainder=StandardScaler())
    peer = make_pipeline(encoder, linear_model.RidgeCV(np.logspace(-3, 6, 100)))
    title = "Ridge, choice of lam, 80,000 rows with 1,030 levels"
    return build_fit_benchmark(
        title, fitpath.Ridge(), "RidgeCV, sparse", peer, x, y, 2, "RMSE", 1e-3
    )


class CommandClassifier:
    """The fit that `fitpath train model=NAME` makes of a table, with its folds and curves."""

    def __init__(self, name):
        data = DataSettings(clip=get_option_defaults("data", "table")["clip"])
        self._settings = Settings(data, ModelSettings(name))

    def fit(self, x, y):
        trainer = create_trainer(self._settings, watch=lambda curve: None)
        table = build_table_from_frame(x, y, task="classification")
        rows = np.arange(len(table))
        folds = make_folds(table, rows, self._settings.validation)
        self._predictor = train_model(trainer, table, rows, folds).predictor
        return self

    def predict_proba(self, x):
        is_array = isinstance(x, np.ndarray)
        return self._predictor.predict(x if is_array else parse_frame(x, self._predictor.columns))


def build_growth_benchmark(name):
    """Ten times the classes may take ten times as long, so the target is a speedup of 0.1."""
    run_few, run_many = (
        partial(CommandClassifier(name).fit, *tables.generate_classes(class_count, 5000))
        for class_count in (30, 300)
    )
    title, peer_name = f"The fit of `model={name}`, 300 classes of 5,000 x 3", "itself, 30 classes"
    return Benchmark(title, run_many, {peer_name: run_few}, {peer_name: 0.1})
