from dataclasses import replace

import numpy as np
import pytest

from fitpath.experiment.run import load_run_table, run_experiment
from fitpath.reading.load import build_table_from_frame
from fitpath.settings import (
    DataSettings,
    ModelSettings,
    Settings,
    TableSettings,
    TrainingSettings,
    ValidationSettings,
)
from fitpath.trainers import create_trainer


def _build_settings(data, model, training, validation, keys):
    groups = {"data": {}, "model": {}, "training": {}, "validation": {}}
    for key, value in keys.items():
        group, _, name = key.partition("__")
        groups[group if name else "model"][name or key] = value
    return Settings(
        replace(data, **groups["data"]),
        ModelSettings(model, **groups["model"]),
        TrainingSettings(training, **groups["training"]),
        ValidationSettings(validation, **groups["validation"]),
    )


@pytest.fixture
def run_on_arrays():
    """Run on arrays. Bare keywords are the model's; others are written as validation__folds."""

    def run(x, y, model="ols", training="exact", validation="none", *, table=None, **keys):
        settings = _build_settings(DataSettings(test_size=0), model, training, validation, keys)
        x = x if hasattr(x, "iloc") else np.asarray(x, float).reshape(len(y), -1)
        built = build_table_from_frame(x, y, task=create_trainer(settings).task)
        return run_experiment(settings, replace(built, **(table or {})))

    return run


@pytest.fixture
def run_on_file(public_data):
    def run(path, target, model, training="gd", validation="kfold", **keys):
        data = TableSettings(path=str(public_data / path), target=target)
        settings = _build_settings(data, model, training, validation, keys)
        return run_experiment(settings, load_run_table(settings))

    return run


@pytest.fixture
def run_on_frame(tmp_path):
    """Run on a data frame that is saved as a file, whose target is y."""

    def run(frame, model, training="gd", validation="kfold", **keys):
        frame.to_csv(path := tmp_path / "table.csv", index=False)
        data = TableSettings(path=str(path), target="y")
        settings = _build_settings(data, model, training, validation, keys)
        return run_experiment(settings, load_run_table(settings))

    return run


@pytest.fixture
def noisy_data():
    """120 rows of three inputs, with a curved truth."""
    rng = np.random.default_rng(0)
    x = rng.normal([5, -3, 0], [2, 1, 10], size=(120, 3))
    return x, x[:, 0] * x[:, 1] + 0.1 * x[:, 2] + rng.normal(size=120)
