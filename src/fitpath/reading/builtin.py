"""The generated data sets and scikit-learn's bundled ones."""

import hashlib

import numpy as np

from fitpath.inference.arrays import Floats
from fitpath.inference.columns import Column, Label
from fitpath.inference.errors import InputError
from fitpath.memory import require_memory
from fitpath.reading.table import ColumnReading, Table
from fitpath.settings import DataSettings, GeneratedSettings
from fitpath.settings.checks import require_choice

BUNDLED_NAMES = ("diabetes", "iris", "wine", "breast_cancer", "digits")
SINE_NOISE_SD = 0.22


def compute_sine_curve(x: Floats) -> Floats:
    """Return the noise-free target of data=sine at `x`."""
    return np.sin(2.2 * x) + 0.35 * x


def _generate_sine(n_train: int, n_test: int, seed: int) -> tuple[Floats, Floats]:
    rng = np.random.default_rng(seed)
    x = np.concatenate([np.sort(rng.uniform(-2.5, 2.5, n_train)), np.linspace(-2.5, 2.5, n_test)])
    return x[:, None], compute_sine_curve(x) + rng.normal(0, SINE_NOISE_SD, len(x))


def _generate_moons(n_train: int, n_test: int, seed: int) -> tuple[Floats, Floats]:
    from sklearn.datasets import make_moons

    x, y = make_moons(n_train + n_test, noise=0.3, random_state=seed)
    # The order of scikit-learn's train_test_split, which takes its test rows first.
    order = np.roll(np.random.RandomState(seed).permutation(len(y)), -n_test)
    return x[order], y[order]


def _generate_hastie(n_train: int, n_test: int, seed: int) -> tuple[Floats, Floats]:
    """Example 10.2 of The Elements of Statistical Learning, drawn as scikit-learn draws it."""
    x = np.random.RandomState(seed).normal(size=(n_train + n_test, 10))
    return x, np.where((x**2).sum(axis=1) > 9.34, 1, -1)


def _flip_training_labels(y: Floats, settings: GeneratedSettings) -> Floats:
    """A higher label_noise flips the same rows as a lower one, and more."""
    if y.dtype.kind != "i":
        raise InputError(f"data.label_noise is for classes, which data={settings.name} lacks.")
    is_flipped = np.random.default_rng(settings.seed).random(len(y)) < settings.label_noise
    is_flipped[settings.n_train :] = False
    return np.where(is_flipped, y.min() + y.max() - y, y)


GENERATORS = {"sine": _generate_sine, "moons": _generate_moons, "hastie": _generate_hastie}
_CELLS_PER_ROW = {"sine": 5, "moons": 8, "hastie": 22}  # at the peak, with temporary arrays


def load_builtin(settings: DataSettings, task: str) -> Table:
    """Return the data set `settings.name` for `task` (auto, regression or classification).

    A generated set has its test rows after its training rows; a bundled one is split later.
    """
    name, test = settings.name, None
    if isinstance(settings, GeneratedSettings):
        require_choice("data.name", name, GENERATORS)
        row_count = settings.n_train + settings.n_test
        require_memory(
            row_count * _CELLS_PER_ROW[name],
            f"Generating {row_count:,} rows",
            "Lower data.n_train or data.n_test.",
        )
        x, y = GENERATORS[name](settings.n_train, settings.n_test, settings.seed)
        names = ["x"] if x.shape[1] == 1 else [f"x{index + 1}" for index in range(x.shape[1])]
        test = np.arange(len(y)) >= settings.n_train
        if settings.label_noise:
            y = _flip_training_labels(y, settings)
    else:
        from sklearn import datasets

        require_choice("data.name", name, BUNDLED_NAMES)
        options = {"scaled": False} if name == "diabetes" else {}
        bunch = getattr(datasets, f"load_{name}")(**options)
        x, y, names = bunch.data, bunch.target, [str(column) for column in bunch.feature_names]

    classes: tuple[Label, ...] = ()
    if y.dtype.kind == "i" and task != "regression":
        labels, indices = np.unique(y, return_inverse=True)
        classes, y = tuple(labels.tolist()), indices.astype(float)
    elif task == "classification":
        raise InputError(f"data={name} has a continuous target: use a regression model.")
    x, y = np.ascontiguousarray(x, dtype=float), y.astype(float)
    readings = [ColumnReading(column, "input", "number") for column in names]
    readings.append(ColumnReading("y", "target", "category" if classes else "number"))
    return Table(
        tuple(Column(column) for column in names),
        x,
        y,
        np.ones(len(y)),
        classes=classes,
        test=test,
        name=name,
        source=name,
        digest=hashlib.sha256(x.tobytes() + y.tobytes()).hexdigest()[:32],
        readings=tuple(readings),
    )
