"""The Hydra + scikit-learn + MLflow script that whole commands are timed against.

It fits one polynomial lasso without validation, and logs it in MLflow's quickest way: curves in
one batch, one figure, and a pickled model whose requirements are given rather than inferred.
"""

import argparse
import os
import time
import warnings

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MPLBACKEND"] = "Agg"

import hydra
import mlflow
import numpy as np
from matplotlib import pyplot
from mlflow.entities import Metric
from sklearn.linear_model import Lasso, lasso_path
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler


@hydra.main(".", "config", version_base="1.3")
def main(config):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(7)
    x = np.concatenate([rng.uniform(-2.5, 2.5, 60), np.linspace(-2.5, 2.5, 400)])[:, None]
    y = np.sin(2.2 * x[:, 0]) + 0.35 * x[:, 0] + rng.normal(0, 0.22, len(x))
    train, test = slice(60), slice(60, None)

    powers = PolynomialFeatures(config.degree, include_bias=False)
    model = make_pipeline(powers, StandardScaler(), Lasso(config.lam / 60)).fit(x[train], y[train])
    terms, centred = model[:-1].transform(x), y - y[train].mean()
    squared_errors = (terms @ lasso_path(terms[train], centred[train])[1] - centred[:, None]) ** 2
    predicted = model.predict(x[test])

    timestamp = int(1000 * time.time())
    metrics = [Metric("test_rmse", np.sqrt(np.mean((predicted - y[test]) ** 2)), timestamp, 0)]
    for name, rows in {"train": train, "test": test}.items():
        curve = np.sqrt(squared_errors[rows].mean(axis=0))
        metrics += [Metric(name, value, timestamp, step) for step, value in enumerate(curve)]
    with mlflow.start_run() as run:
        mlflow.log_params(dict(config))
        mlflow.MlflowClient().log_batch(run.info.run_id, metrics)
        pyplot.plot(x[train], y[train], "o", x[test], predicted)
        mlflow.log_figure(pyplot.gcf(), "fit.png")
        pyplot.close()
        mlflow.sklearn.log_model(
            model,
            name="model",
            pip_requirements=["scikit-learn"],
            serialization_format="cloudpickle",
        )


if __name__ == "__main__":
    # From Python 3.14, argparse rejects the help object of Hydra's --shell-completion.
    argparse.ArgumentParser._check_help = lambda parser, action: None
    main()
