"""Scores along a path."""

from dataclasses import dataclass
from typing import Literal

from fitpath.inference.arrays import Floats


@dataclass(frozen=True)
class Curve:
    """One metric at each point of a path, simplest model first. NaN where it is undefined."""

    axis: Literal["lam", "step", "round"]
    positions: Floats  # descending lams, or 1, 2, 3, ...
    metric: str
    train: Floats  # (folds, points)
    val: Floats  # (folds, points), with no rows when nothing is validated
    test: Floats | None = None  # (points,), on request; it chooses nothing
    chosen: int = -1  # the index of the kept point
    repeats: int = 1  # of the folds
