"""Running a trainer, after the checks that need the table or the machine."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from fitpath.inference.arrays import Ints
from fitpath.inference.errors import InputError, format_suggestion
from fitpath.reading.table import Table
from fitpath.selection.folds import Fold
from fitpath.settings import Settings
from fitpath.trainers import FitResult, Trainer

MAX_TARGET_RATIO = 1e50  # of the largest magnitude to the median


def normalize_weights(table: Table) -> Table:
    """Rescale weights too large or small to be counts of rows, so that the largest is 1."""
    largest = table.weight.max()
    return table if 2.0**-53 < largest < 2.0**53 else replace(table, weight=table.weight / largest)


def train_model(trainer: Trainer, table: Table, rows: Ints, folds: Sequence[Fold]) -> FitResult:
    """Check the trainer's settings against `table`, and fit `rows`."""
    _check_settings(trainer.settings, table)
    _check_target_magnitudes(table)
    _check_device(trainer.settings.training.device)
    return trainer.fit(table, rows, folds)


def _check_settings(settings: Settings, table: Table) -> None:
    numeric = [column.name for column in table.columns if column.kind == "number"]
    numeric += [] if table.classes else [table.target]
    for name in settings.data.log:
        if name not in numeric:
            raise InputError(
                f"data.log names '{name}', not a numeric column. {format_suggestion(name, numeric)}"
            )
    model, class_count = settings.model, len(table.classes)
    key = "model.costs" if model.costs else "model.threshold"
    if (model.costs or model.threshold != 0.5) and class_count > 2:
        raise InputError(f"{key} is for two classes, and there are {class_count}.")
    if class_count and model.chooses_threshold and settings.validation.name == "none":
        raise InputError(f"{key} needs validation: use folds, or a number for model.threshold.")


def _check_target_magnitudes(table: Table) -> None:
    """No one unit can hold the squares of such a value and of the others."""
    if max(table.y.max(), -table.y.min()) > MAX_TARGET_RATIO:
        magnitudes = np.abs(table.y)
        index = int(magnitudes.argmax())
        if magnitudes[index] / MAX_TARGET_RATIO > np.median(magnitudes) > 0:
            raise InputError(
                f"'{table.target}' is {table.y[index]:g} in row {table.get_row_number(index)}, far "
                "beyond its other values. Correct it, or treat it as missing (data.missing)."
            )


def _check_device(name: str) -> None:
    if name != "cpu" and (torch.device(name).index or 0) >= (count := torch.cuda.device_count()):
        raise InputError(
            f"training.device={name}, but PyTorch {torch.__version__} sees {count} GPUs. "
            "Install a CUDA build on a machine with one, or use training.device=cpu."
        )
