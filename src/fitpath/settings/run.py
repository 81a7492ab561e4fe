"""A whole run's settings."""

from dataclasses import dataclass, field

from fitpath.settings.data import DataSettings, GeneratedSettings
from fitpath.settings.model import ModelSettings, TrainingSettings
from fitpath.settings.validation import ValidationSettings


@dataclass
class Settings:
    """The four sections that determine a run's result. Its trainer checks their combination."""

    data: DataSettings = field(default_factory=GeneratedSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    training: TrainingSettings = field(default_factory=TrainingSettings)
    validation: ValidationSettings = field(default_factory=ValidationSettings)
