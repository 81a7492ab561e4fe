"""Linear models on polynomial terms: OLS, ridge, lasso, elastic net and logistic regression."""

from fitpath.trainers.linear.models import (
    ElasticNetTrainer,
    LassoTrainer,
    LogisticTrainer,
    OLSTrainer,
    RidgeTrainer,
)
from fitpath.trainers.linear.trainer import LinearTrainer

__all__ = [
    "ElasticNetTrainer",
    "LassoTrainer",
    "LinearTrainer",
    "LogisticTrainer",
    "OLSTrainer",
    "RidgeTrainer",
]
