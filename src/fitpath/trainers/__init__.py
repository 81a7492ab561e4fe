"""One module for each kind of model. Its YAML file in conf/model/ is all that names it."""

from fitpath.trainers.base import Trainer, create_trainer
from fitpath.trainers.result import FitResult

__all__ = ["FitResult", "Trainer", "create_trainer"]
