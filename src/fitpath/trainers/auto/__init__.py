"""The blend of a linear model, a spline model and boosted trees."""

from fitpath.trainers.auto.trainer import AutoTrainer

__all__ = ["AutoTrainer"]
