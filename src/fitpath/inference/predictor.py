"""A fitted model that takes raw rows, and its stored form: JSON and arrays, without pickle."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
import torch
from numpy.typing import NDArray

from .arrays import Floats, Ints, Mask
from .columns import Column, Label
from .contributions import PATH_COUNT, Contributions, Explainer, ExplainerConfig
from .encoding import Encoding
from .errors import InputError
from .evaluator import Evaluator
from .intervals import Intervals
from .links import SoftmaxLink
from .raw_encodings import load_encoding
from .response import Response, compute_offsets
from .threads import run_parallel_torch, run_sequential

FORMAT = 3
MIN_BLOCK_ROWS = 64
EXPLAINED_BLOCK_ROWS = 2048
# By the name in model.json. Each is imported on demand, as only some need Numba.
MODULE_CLASSES = {
    "network": (".network", "Network"),
    "ensemble": (".ensemble", "Ensemble"),
    "forest": (".forest", "Forest"),
    "blend": (".blend", "Blend"),
}


class StoredModule(Protocol):
    """A torch module from (rows, features) to (rows, 1) outputs or (rows, classes) logits."""

    kind: str  # a key of MODULE_CLASSES

    @property
    def is_thread_safe(self) -> bool:
        """Whether several threads should apply it, each to its own block of rows."""

    @property
    def requirements(self) -> tuple[str, ...]:
        """The distributions that it needs, beyond torch and NumPy."""

    def __call__(self, features: torch.Tensor, /) -> torch.Tensor: ...

    def modules(self) -> Iterator[torch.nn.Module]: ...

    def find_used_features(self, feature_count: int, /) -> Mask:
        """Mark the features on which the outputs depend."""

    def create_evaluator(self, encoding: Encoding, /) -> Evaluator:
        """Return what applies `encoding` and this module to a raw matrix."""

    def create_explainer(self, config: ExplainerConfig, /) -> Explainer:
        """Return the function that divides its outputs among the columns behind its features."""

    def save(self, directory: Path, /) -> None:
        """Write the files that the class method `load(directory)` reads."""


@dataclass(frozen=True)
class Predictor:
    """An encoding, a module and a response.

    Its methods take a raw matrix `x` of shape (rows, columns), as `parse_frame` makes it.
    """

    columns: tuple[Column, ...]
    target: str
    classes: tuple[Label, ...]  # empty for regression
    positive: int  # of two classes, the index of the one to find
    encoding: Encoding
    module: StoredModule
    response: Response
    threshold: float = 0.5
    costs: tuple[float, float] | None = None  # of a false negative and of a false positive
    intervals: Intervals | None = None
    exposure_index: int | None = None  # the column whose logarithm is added to the output

    def compute_outputs(self, x: Floats) -> Floats:
        """Return (rows, outputs) on the link's scale, computed in blocks to bound the memory."""
        outputs = np.empty((len(x), max(1, len(self.classes))))

        evaluator = self.evaluator

        def fill_block(rows: slice) -> None:
            outputs[rows] = evaluator.compute_outputs(x[rows])

        self._run_blocks(fill_block, len(x), evaluator.block_rows)
        offsets = compute_offsets(x, self.exposure_index)
        return outputs if offsets is None else outputs + offsets[:, None]

    def compute_contributions(self, x: Floats, path_count: int = PATH_COUNT) -> Contributions:
        """Divide `compute_outputs` among the columns. `path_count` is that of ExplainerConfig."""
        output_count = max(1, len(self.classes))
        base, effects = np.zeros(output_count), np.empty((x.shape[1], len(x), output_count))
        with torch.no_grad():
            explain = self.evaluator.create_explainer(x.shape[1], path_count)

        def fill_block(rows: slice) -> None:
            contributions = explain(x[rows])
            base[:], effects[:, rows] = contributions.base, contributions.effects

        # A row costs far more than in a prediction, so even short tables are worth several threads.
        size = min(self.evaluator.block_rows // output_count, EXPLAINED_BLOCK_ROWS)
        self._run_blocks(fill_block, len(x), size)
        if (offsets := compute_offsets(x, self.exposure_index)) is not None:
            effects[self.exposure_index] += offsets[:, None]
        return Contributions(base, effects)

    def find_used_columns(self) -> Mask:
        """Mark the columns on which the predictions depend."""
        is_used = np.arange(len(self.columns)) == self.exposure_index
        sources = self.encoding.sources
        is_used[sources[self.module.find_used_features(len(sources))]] = True
        return np.asarray(is_used)

    @cached_property
    def evaluator(self) -> Evaluator:
        """The encoding and the module together, without the features that the module can skip."""
        return self.module.create_evaluator(self.encoding)

    def _run_blocks(self, task: Callable[[slice], None], row_count: int, size: int) -> None:
        """Call `task` with the slice of each block of about `size` rows."""
        size = max(MIN_BLOCK_ROWS, size)

        def run_block(block: int) -> None:
            with torch.no_grad():
                task(slice(block * size, (block + 1) * size))

        run = run_parallel_torch if self.module.is_thread_safe else run_sequential
        run(run_block, -(-row_count // size))

    def convert_to_link_scale(self, outputs: Floats) -> Floats:
        """Map (..., outputs), or differences of them, to the scale on which effects add up.

        That is the prediction, its logarithm, or the log odds of the positive class. More than two
        classes keep one logit each, less the mean of all their logits.
        """
        if not isinstance(link := self.response.link, SoftmaxLink):
            return (
                outputs if self.response.is_logarithmic else outputs * self.response.transform.scale
            )
        if len(self.classes) == 2:
            logits = outputs[..., [self.positive]] - outputs[..., [1 - self.positive]]
        else:
            logits = outputs - outputs.mean(axis=-1, keepdims=True)
        return logits * link.inverse_temperature

    def predict(self, x: Floats) -> Floats:
        """Return (rows,) predictions in the target's units, or (rows, classes) probabilities."""
        return self.response.predict(self.compute_outputs(x))

    def predict_class_indices(self, probabilities: Floats) -> Ints:
        """Return the index of each row's class: the most probable, unless `threshold` is moved."""
        if self.threshold == 0.5:
            return np.asarray(probabilities.argmax(axis=-1))
        is_positive = probabilities[..., self.positive] >= self.threshold
        return np.where(is_positive, self.positive, 1 - self.positive)

    def decode_predictions(self, values: Floats) -> NDArray[Any]:
        """Map the result of `predict` to each row's class label, or to itself for regression."""
        if not self.classes:
            return values
        return np.array(self.classes)[self.predict_class_indices(values)]

    def predict_interval(self, predictions: Floats, x: Floats) -> tuple[Floats, Floats]:
        """Return the lower and upper bounds of `predictions`, which are those of `x`."""
        if self.intervals is None:
            raise InputError("This model has no intervals: they need validation rows.")
        return self.intervals.compute_bounds(predictions, x, self.response.transform)

    def predict_details(self, x: Floats) -> dict[str, Any]:
        """Return the columns of `fitpath predict` by name, each with one value a row."""
        values = self.predict(x)
        details: dict[str, Any] = {"prediction": self.decode_predictions(values)}
        if self.classes:
            for label, probabilities in zip(self.classes, values.T, strict=True):
                details[f"probability_{label}"] = probabilities
        elif self.intervals is not None:
            details["lower"], details["upper"] = self.predict_interval(values, x)
        return details | {"outside_range": self.encoding.find_outside_cells(x).any(axis=1)}

    @property
    def requirements(self) -> tuple[str, ...]:
        """The distributions that the stored model needs."""
        names = ("numpy", "pandas", "pyarrow", "torch", *self.module.requirements)
        return tuple(dict.fromkeys(names))

    @property
    def custom_classes(self) -> tuple[type, ...]:
        """The classes that the stored model imports by name: a user's module or weak learner."""
        modules = self.module.modules()
        return tuple(cls for module in modules for cls in getattr(module, "custom_classes", ()))

    def save(self, directory: Path) -> None:
        """Write model.json and the module's files to `directory`."""
        directory.mkdir(parents=True, exist_ok=True)
        stored = {
            "format": FORMAT,
            "columns": [column.to_json() for column in self.columns],
            "target": self.target,
            "classes": self.classes,
            "positive": int(self.positive),
            "encoding": self.encoding.to_json(),
            "module": self.module.kind,
            "link": self.response.to_json(len(self.classes)),
            "threshold": self.threshold,
            "costs": self.costs,
            "intervals": self.intervals and self.intervals.to_json(),
            "exposure": self.exposure_index,
        }
        (directory / "model.json").write_text(json.dumps(stored))
        self.module.save(directory)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read what `save` wrote to `directory`, in this or any earlier format."""
        stored = json.loads((directory / "model.json").read_text())
        if stored["format"] > FORMAT:
            raise InputError(
                f"This model has format {stored['format']}: upgrade fitpath to read it."
            )
        module_name, class_name = MODULE_CLASSES[stored["module"]]
        module_class = getattr(import_module(module_name, __package__), class_name)
        return cls(
            columns=tuple(map(Column.from_json, stored["columns"])),
            target=stored["target"],
            classes=tuple(stored["classes"]),
            positive=stored["positive"],
            encoding=load_encoding(stored["encoding"]),
            module=module_class.load(directory),
            response=Response.from_json(stored["link"]),
            threshold=stored["threshold"],
            costs=tuple(stored["costs"]) if stored.get("costs") else None,
            intervals=stored["intervals"] and Intervals.from_json(stored["intervals"]),
            exposure_index=stored.get("exposure"),
        )
