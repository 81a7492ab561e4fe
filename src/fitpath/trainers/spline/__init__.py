"""The additive spline model with screened pairs."""

from fitpath.trainers.spline.trainer import SplineTrainer

__all__ = ["SplineTrainer"]
