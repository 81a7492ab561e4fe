"""An experiment bench for controlling overfitting on tabular data."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Exported lazily, so that the command starts without PyTorch or scikit-learn.
_MODULE_BY_NAME = {
    "AdaBoostClassifier": "estimators.boosting",
    "AdaBoostRegressor": "estimators.boosting",
    "AutoClassifier": "estimators.gbm",
    "AutoRegressor": "estimators.gbm",
    "ElasticNet": "estimators.linear",
    "GBMClassifier": "estimators.gbm",
    "GBMRegressor": "estimators.gbm",
    "Lasso": "estimators.linear",
    "Logistic": "estimators.linear",
    "OLS": "estimators.linear",
    "Ridge": "estimators.linear",
    "SplineClassifier": "estimators.spline",
    "SplineRegressor": "estimators.spline",
    "InputError": "inference.errors",
    "lasso_path": "solvers.squared.lasso",
    "run": "api",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'fitpath' has no attribute {name!r}")
    return getattr(import_module(f"fitpath.{_MODULE_BY_NAME[name]}"), name)
