"""Gradient boosting."""

from fitpath.trainers.gbm.trainer import GBMTrainer

__all__ = ["GBMTrainer"]
