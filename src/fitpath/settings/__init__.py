"""A run's typed settings, each checked as it is made. Light to import, so errors come at once."""

from fitpath.settings.data import DataSettings, GeneratedSettings, TableSettings
from fitpath.settings.model import ModelSettings, TrainingSettings
from fitpath.settings.run import Settings
from fitpath.settings.validation import ValidationSettings

__all__ = [
    "DataSettings",
    "GeneratedSettings",
    "ModelSettings",
    "Settings",
    "TableSettings",
    "TrainingSettings",
    "ValidationSettings",
]
