"""Test scores of fitpath's defaults and of a tuned scikit-learn pipeline, on the same split.

python scripts/compare_accuracy.py DIRECTORY    # which contains ames.csv and the others
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LassoCV, LogisticRegressionCV, RidgeCV
from sklearn.metrics import accuracy_score, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fitpath.experiment.run import load_run_table, run_experiment
from fitpath.settings import ModelSettings, Settings, TableSettings

REGRESSION_TARGETS = {
    "hitters": "Salary",
    "auto": "mpg",
    "ames": "SalePrice",
    "gasoline": "octane",
    "seoul_bike": "Rented Bike Count",
    "diamonds": "price",
}
CLASSIFICATION_TARGETS = {
    "penguins_raw": "Species",
    "spam": "spam",
    "caravan": "Purchase",
    "letter": "lettr",
}
REGRESSORS = {
    "lasso": lambda: LassoCV(max_iter=5000),
    "ridge": lambda: RidgeCV(np.logspace(-4, 5, 46)),
    "adaboost": lambda: AdaBoostRegressor(random_state=0),
}
CLASSIFIERS = {
    "logistic": lambda: LogisticRegressionCV(max_iter=1000, scoring="neg_log_loss"),
    "adaboost": lambda: AdaBoostClassifier(n_estimators=400, random_state=0),
}


def score_peer(frame, result, estimator):
    """The peer gets the columns that fitpath kept, so identifier columns do not lower its score."""
    table = result.table
    frame = frame.iloc[table.source_rows - 1]
    x, y = frame[[column.name for column in table.columns]], frame[table.target]
    for name in [column.name for column in table.columns if column.kind == "date"]:
        # One level for each day would leak that day's targets to shuffled test rows.
        dates = pd.to_datetime(x[name], dayfirst="/" in x[name].iloc[0])
        calendar_columns = {"month": dates.dt.month_name(), "weekday": dates.dt.day_name()}
        x = x.assign(**{name: dates.astype("int64")}, **calendar_columns)
    numeric_columns = list(x.select_dtypes("number"))
    text_columns = [name for name in x if name not in numeric_columns]
    x = x.assign(**{name: x[name].fillna("missing").astype(str) for name in text_columns})
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), numeric_columns),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), text_columns),
    )
    train, test = result.train.rows, result.test.rows
    model = make_pipeline(encoder, estimator).fit(x.iloc[train], y.iloc[train])
    compute_score = accuracy_score if table.classes else root_mean_squared_error
    return compute_score(y.iloc[test], model.predict(x.iloc[test]))


def score_both(path, target, model, build_peer, seed):
    drop = ["test"] if path.stem == "spam" else []
    data = TableSettings(path=str(path), target=target, drop=drop, seed=seed)
    settings = Settings(data, ModelSettings(model))
    result = run_experiment(settings, load_run_table(settings))
    fitpath_score = result.metrics["test_accuracy" if result.table.classes else "test_rmse"]
    return fitpath_score, score_peer(pd.read_csv(path), result, build_peer())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("tables", nargs="*", default=[*REGRESSION_TARGETS, *CLASSIFICATION_TARGETS])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Table | Model | Score | fitpath | scikit-learn | Better by | On the default split |")
    print("|---|---|---|---|---|---|---|")
    for name in arguments.tables:
        path = arguments.directory / f"{name}.csv"
        target = (REGRESSION_TARGETS | CLASSIFICATION_TARGETS)[name]
        # The score on one small test set has a high variance.
        seeds = range(20 if len(pd.read_csv(path)) < 3000 else 1)
        metric, sign, peers = ("RMSE", -1, REGRESSORS)
        if name in CLASSIFICATION_TARGETS:
            metric, sign, peers = "accuracy", 1, CLASSIFIERS
        for model, build_peer in peers.items():
            scores = np.array([score_both(path, target, model, build_peer, seed) for seed in seeds])
            mean = scores.mean(axis=0)
            improvements = [sign * (pair[0] / pair[1] - 1) for pair in (mean, scores[0])]
            cells = [name, model, metric, *(f"{score:.5g}" for score in mean)]
            cells += [f"{improvement:+.1%}" for improvement in improvements]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
