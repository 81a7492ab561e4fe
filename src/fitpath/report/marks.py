"""Declarative figures: serializable values that `render` draws later, in any process."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fitpath.inference.arrays import Floats, Ints
from fitpath.report.axes import Axis

# The Okabe-Ito palette, which stays distinct under the common color vision deficiencies.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
BLUE, RED, GREEN, PINK = PALETTE[:4]
BLACK, GREY, LIGHT_GREY = "#222222", "#999999", "#BBBBBB"
SPLIT_COLORS = {"training": BLUE, "validation": RED, "test": GREEN}

type LineStyle = Literal["-", "--", ":", "-."]


@dataclass(frozen=True)
class Line:
    """A polyline, interrupted at NaN. `width` is in points."""

    x: Floats
    y: Floats
    color: str
    label: str = ""
    style: LineStyle = "-"
    marker: str = ""
    width: float = 1.6


@dataclass(frozen=True)
class ErrorBand:
    """The interval from `low` to `high` at each `x`, shaded or drawn as error bars."""

    x: Floats
    low: Floats
    high: Floats
    color: str
    label: str = ""
    as_bars: bool = False


@dataclass(frozen=True)
class Scatter:
    """Points. Those outside the axis limits are drawn on the edge, as crosses."""

    x: Floats
    y: Floats
    color: str
    label: str = ""
    marker: str = "o"
    areas: Floats | None = None  # in square points; the default decreases with the point count


@dataclass(frozen=True)
class Bars:
    """Horizontal bars, one for each tick of a category axis."""

    lengths: Floats
    color: str


@dataclass(frozen=True)
class Heatmap:
    """Colored cells on two category axes."""

    intensities: Floats  # (rows, columns), from 0 to 1; NaN is blank
    texts: Sequence[Sequence[str]]
    scale: Axis | None = None  # of a color bar, with ticks in units of intensity


@dataclass(frozen=True)
class DecisionRegions:
    """Predicted classes on a grid that spans the axes."""

    class_indices: Ints  # (rows in ascending y, columns)
    boundary_color: str = BLACK
    filled: bool = True
    margins: Floats | None = None  # of the predicted class; they interpolate the boundary


@dataclass(frozen=True)
class Annotation:
    """A short text in a circle, at data coordinates."""

    x: float
    y: float
    text: str
    color: str = BLACK


type Mark = Line | ErrorBand | Scatter | Bars | Heatmap | DecisionRegions | Annotation


@dataclass(frozen=True)
class Panel:
    """One pair of axes and its marks, in drawing order."""

    x: Axis
    y: Axis
    marks: Sequence[Mark]
    title: str = ""


@dataclass(frozen=True)
class Plot:
    """One figure. Its panels share a legend, built from their marks' labels."""

    title: str
    panels: Sequence[Panel]
    column_count: int = 1
    width: float = 5.2  # of each panel's axes, in inches
    height: float = 2.9


def get_color(index: int) -> str:
    """Return the palette's color for series `index`, cyclically."""
    return PALETTE[index % len(PALETTE)]


def build_vertical_line(x: float, y_axis: Axis, label: str = "", style: LineStyle = "--") -> Line:
    """Return a reference line at `x` that spans `y_axis`."""
    y = np.array([y_axis.start, y_axis.end])
    return Line(np.full(2, x), y, BLACK, label, style, width=0.9)


def build_horizontal_line(y: float, x_axis: Axis, label: str = "", color: str = BLACK) -> Line:
    """Return a reference line at `y` that spans `x_axis`."""
    return Line(np.array([x_axis.start, x_axis.end]), np.full(2, y), color, label, "--", width=0.9)


def build_diagonal_line(axis: Axis, label: str = "") -> Line:
    """Return the reference line y = x over the limits of `axis`."""
    limits = np.array([axis.start, axis.end])
    return Line(limits, limits, BLACK, label, "--", width=0.9)
