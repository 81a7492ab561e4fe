"""Decision boundaries of a classifier with two numeric inputs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from fitpath.inference.arrays import Floats, Ints
from fitpath.report.axes import build_linear_axis
from fitpath.report.downsampling import sample_points
from fitpath.report.evaluation_rows import find_largest, format_class_label
from fitpath.report.marks import PALETTE, DecisionRegions, Panel, Plot, Scatter, get_color
from fitpath.report.text import format_count, shorten_name

if TYPE_CHECKING:
    from fitpath.experiment.result import Result
    from fitpath.inference.predictor import Predictor

GRID_SIZE = 140
MARKERS = "o^sDv"  # five markers and six colors distinguish 30 classes
MAX_LEGEND_ENTRIES = 2 * len(PALETTE)


def build_plots(result: Result) -> Iterator[tuple[str, Plot]]:
    """Yield the model's boundary and, for an ensemble, those of its first learners and stages."""
    table, model = result.table, result.model
    if [column.kind for column in table.columns] != ["number", "number"] or result.reevaluation:
        return
    inputs, targets = table.take_rows(result.train.rows), table.y[result.train.rows]
    x_axis, y_axis = (
        build_linear_axis(shorten_name(column.name), values)
        for column, values in zip(table.columns, inputs.T, strict=True)
    )
    mesh = np.meshgrid(*(np.linspace(a.start, a.end, GRID_SIZE) for a in (x_axis, y_axis)))
    grid = np.column_stack([coordinates.ravel() for coordinates in mesh])

    def build_panel(
        regions: DecisionRegions, rows: Ints, areas: Floats | None = None, title: str = ""
    ) -> Panel:
        scatters = []
        has_legend = len(table.classes) <= MAX_LEGEND_ENTRIES
        for index in np.unique(targets[rows]).astype(int):
            in_class = targets[rows] == index
            x, y = inputs[rows[in_class]].T
            label = format_class_label(table, index) if has_legend else ""
            marker = MARKERS[index % len(MARKERS)]
            class_areas = None if areas is None else areas[in_class]
            scatters.append(Scatter(x, y, get_color(index), label, marker, class_areas))
        return Panel(x_axis, y_axis, [regions, *scatters], title)

    sample = sample_points(inputs[:, 0], inputs[:, 1], x_axis, y_axis)
    probabilities = model.predict(grid).reshape(GRID_SIZE, GRID_SIZE, -1)
    # An ensemble's probabilities are discontinuous, so they cannot interpolate the boundary.
    margins = None if result.rounds else _compute_margins(probabilities, model)
    predicted = model.predict_class_indices(probabilities).astype(np.int16)
    panel = build_panel(DecisionRegions(predicted, margins=margins), sample)
    yield "boundary", Plot("Decision boundary, over the training rows", [panel], height=3.6)

    if rounds := result.rounds:
        ensemble: Any = model.module
        features = model.encoding.apply(grid)
        decisions = ensemble.predict_each_learner(features, len(rounds.first_weights))
        panels = []
        for i, (predicted, weights) in enumerate(
            zip(decisions, rounds.first_weights, strict=False)
        ):
            rows = np.union1d(sample, find_largest(weights, 50))
            areas = np.clip(7 * weights[rows] / weights.mean(), 0.7, 150)
            title = f"round {i + 1}: error {rounds.errors[i]:.3f}, vote {rounds.votes[i]:.2f}"
            regions = DecisionRegions(predicted.reshape(GRID_SIZE, GRID_SIZE).astype(np.int16))
            panels.append(build_panel(regions, rows, areas, title))
        title = "The first learners; a point's area is its weight"
        yield "learners", Plot(title, panels, min(3, len(panels)), width=2.4, height=1.9)

        panels = []
        for count in np.unique(np.geomspace(1, len(rounds.votes), 4).round().astype(int)).tolist():
            predicted = ensemble.staged(features, count - 1, count)[0].argmax(axis=1)
            regions = DecisionRegions(predicted.reshape(GRID_SIZE, GRID_SIZE).astype(np.int16))
            panels.append(build_panel(regions, sample, title=format_count(count, "round")))
        title = "The ensemble's majority vote as it grows"
        yield "stages", Plot(title, panels, min(2, len(panels)), width=2.4, height=1.9)


def _compute_margins(probabilities: Floats, model: Predictor) -> Floats:
    if len(model.classes) == 2:
        return abs(probabilities[..., model.positive] - model.threshold)
    return np.diff(np.sort(probabilities))[..., -1]
