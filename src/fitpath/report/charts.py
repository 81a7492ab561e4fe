"""The data of a run's figures: small enough to log with every run, and drawn on demand."""

import json
from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fitpath.inference.arrays import Floats
from fitpath.report import marks
from fitpath.report.axes import Axis
from fitpath.report.downsampling import downsample_curve
from fitpath.report.marks import Plot
from fitpath.report.plots import (
    boundaries,
    classification,
    curves,
    decisions,
    effects,
    regression,
    time_series,
)
from fitpath.selection.curve import Curve

if TYPE_CHECKING:
    from fitpath.experiment.result import Result

MAX_ARRAY_LENGTH = 100


@dataclass(frozen=True)
class Charts:
    """A run's plots by file stem, and the exact values that lessons quote."""

    plots: dict[str, Plot]
    curve: Curve | None = None  # downsampled, as is `path`
    path: Curve | None = None
    # Prefixes of the standardized "weights", without the intercept, and of "errors" and "votes".
    arrays: dict[str, Floats] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        """Write the charts to `path` as JSON, in the format of `SCHEMA`."""
        Path(path).write_text(json.dumps(self, default=_encode_object), encoding="utf-8")

    @staticmethod
    def load(path: Path) -> Charts:
        """Read the charts that `save` wrote to `path`."""
        charts: Charts = json.loads(Path(path).read_bytes(), object_hook=_decode_object)
        return charts

    def draw(self, output_directory: Path) -> dict[str, bytes]:
        """Write each plot to `output_directory` as a PNG file, and return the PNGs by name."""
        return write_figures(self.plots, output_directory)


def build_charts(result: Result) -> Charts:
    """Return the plots that apply to `result`."""
    curve, path = (full and downsample_curve(full) for full in (result.curve, result.path))
    with np.errstate(all="ignore"):  # a diverged fit is plotted too
        plots = dict(curves.build_plots(result, curve, path))
        modules = (classification, decisions, boundaries) if result.table.classes else (regression,)
        for module in (*modules, time_series):
            plots.update(module.build_plots(result))
        plots.update(effects.build_plots(result))
    arrays = {}
    if result.coefficients:
        arrays["weights"] = result.coefficients.standardised[1:, 0]
    if result.rounds:
        arrays |= {"errors": result.rounds.errors, "votes": result.rounds.votes}
    return Charts(plots, curve, path, {name: a[:MAX_ARRAY_LENGTH] for name, a in arrays.items()})


def write_figures(plots: Mapping[str, Plot], output_directory: Path) -> dict[str, bytes]:
    """Write each of `plots` to `output_directory` as NAME.png, and return the PNGs by name."""
    from fitpath.report.render import render_png

    figures = {name: render_png(plot) for name, plot in plots.items()}
    Path(output_directory).mkdir(parents=True, exist_ok=True)
    for name, content in figures.items():
        Path(output_directory, f"{name}.png").write_bytes(content)
    return figures


def _parse_keys(keys: str) -> dict[str, str]:
    return {key.partition("=")[0]: key.rpartition("=")[2] for key in keys.split()}


# The format of charts.json. Each object has its tag under "@". A key is KEY=ATTRIBUTE, or one
# word where they are equal. Stored runs depend on the tags and keys, so those never change.
SCHEMA: dict[str, tuple[type, str]] = {
    "Charts": (Charts, "plots curve path numbers=arrays"),
    "Curve": (Curve, "axis positions metric train val test chosen repeats"),
    "Plot": (Plot, "title panels columns=column_count width height"),
    "Panel": (marks.Panel, "x y marks title"),
    "Axis": (Axis, "label start end ticks names=tick_labels log=is_log"),
    "Line": (marks.Line, "x y color label dashes=style marker width"),
    "Spread": (marks.ErrorBand, "x low high color label bars=as_bars"),
    "Dots": (marks.Scatter, "x y color label marker areas"),
    "Bars": (marks.Bars, "lengths color"),
    "Cells": (marks.Heatmap, "shades=intensities texts scale"),
    "Regions": (marks.DecisionRegions, "places=class_indices color=boundary_color filled margins"),
    "Note": (marks.Annotation, "x y text color"),
}
_TAGS = {cls: tag for tag, (cls, _) in SCHEMA.items()}
_ATTRIBUTES = {tag: _parse_keys(keys) for tag, (_, keys) in SCHEMA.items()}


def _encode_object(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        data = b64encode(value.tobytes()).decode()
        return {"@": "array", "dtype": value.dtype.str, "shape": value.shape, "data": data}
    tag = _TAGS[type(value)]
    return {"@": tag} | {key: getattr(value, name) for key, name in _ATTRIBUTES[tag].items()}


def _decode_object(stored: dict[str, Any]) -> Any:
    tag = stored.pop("@", None)
    if tag is None:
        return stored
    if tag == "array":
        return np.frombuffer(b64decode(stored["data"]), stored["dtype"]).reshape(stored["shape"])
    return SCHEMA[tag][0](**{_ATTRIBUTES[tag][key]: value for key, value in stored.items()})
