"""Prediction intervals, whose width follows the prediction and a few of the row's inputs."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .arrays import Floats, Ints
from .encoding import RESERVED_SLOTS, compute_level_slots
from .response import TargetTransform


@dataclass(frozen=True)
class ScaleFactor:
    """What multiplies a row's width, by its bin of one column or of a date's calendar `part`."""

    column: int
    part: str
    edges: list[float]  # a value equal to an edge lies in the bin below it
    values: list[float]  # for each bin, then for a missing value

    def find_bins(self, x: Floats) -> Ints:
        """Return the index into `values` for each row of a raw matrix."""
        cells = x[:, self.column]
        keys = compute_level_slots(cells, self.part) - RESERVED_SLOTS if self.part else cells
        return np.where(np.isnan(cells), len(self.edges) + 1, np.searchsorted(self.edges, keys))


def stabilize(values: Floats, transform: TargetTransform, power: float) -> Floats:
    """Map values in the target's units to the scale of the widths; a `power` of 0 is the log."""
    fitted = transform.apply(values)
    return fitted**power if power else np.log(fitted)


def compute_scales(factors: tuple[ScaleFactor, ...], x: Floats) -> Floats:
    """Return the product of `factors` for each row of a raw matrix."""
    scales = np.ones(len(x))
    for factor in factors:
        scales *= np.take(factor.values, factor.find_bins(x))
    return scales


@dataclass(frozen=True)
class Intervals:
    """Half widths, one for each band of predictions between the `edges`.

    They apply on the fitted scale, raised to `power`, which stabilizes a GLM's variance.
    """

    coverage: float
    edges: list[float]
    widths: list[float]
    power: float = 1.0
    is_nonnegative: bool = False  # whether the target is
    factors: tuple[ScaleFactor, ...] = ()

    def compute_bounds(
        self, predictions: Floats, x: Floats, transform: TargetTransform
    ) -> tuple[Floats, Floats]:
        """Return the lower and upper bounds of the `predictions` for the raw matrix `x`."""
        widths = np.asarray(self.widths)[np.searchsorted(self.edges, predictions)]
        widths = widths * compute_scales(self.factors, x)
        bounds = stabilize(predictions, transform, self.power) + np.array([-widths, widths])
        if self.power != 1:
            bounds = np.maximum(bounds, 0) ** (1 / self.power) if self.power else np.exp(bounds)
        lower, upper = transform.invert(bounds)
        if self.is_nonnegative:  # an interval always contains its prediction
            lower = np.maximum(lower, np.minimum(predictions, 0))
        return lower, upper

    def to_json(self) -> dict[str, Any]:
        """Return the `intervals` entry of model.json."""
        return {
            "coverage": self.coverage,
            "edges": self.edges,
            "widths": self.widths,
            "power": self.power,
            "nonnegative": self.is_nonnegative,
            "factors": [
                {
                    "column": each.column,
                    "part": each.part,
                    "edges": each.edges,
                    "values": each.values,
                }
                for each in self.factors
            ],
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """The inverse of `to_json`."""
        factors = tuple(
            ScaleFactor(each["column"], each["part"], each["edges"], each["values"])
            for each in stored.get("factors", ())
        )
        options = stored.get("power", 1.0), stored.get("nonnegative", False), factors
        return cls(stored["coverage"], stored["edges"], stored["widths"], *options)
