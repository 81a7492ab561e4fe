"""Conversion of each mark type to Matplotlib artists."""

from collections.abc import Iterable

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D

from fitpath.inference.arrays import Floats
from fitpath.report import marks
from fitpath.report.axes import Axis
from fitpath.report.marks import BLACK, Panel, get_color

OFF_SCALE_LABEL = "off the scale"

type LegendHandles = dict[str, Artist]  # by label


def draw_marks(axes: Axes, panel: Panel) -> LegendHandles:
    """Draw the marks of `panel` on `axes`, and return the legend handles of the labelled ones."""
    handles: LegendHandles = {}
    for mark in panel.marks:
        match mark:
            case marks.Line():
                handles[mark.label] = _draw_line(axes, mark, panel)
            case marks.ErrorBand():
                handles[mark.label] = _draw_error_band(axes, mark, panel)
            case marks.Scatter():
                handles |= _draw_scatter(axes, mark, panel)
            case marks.Bars():
                _draw_bars(axes, mark)
            case marks.Heatmap():
                _draw_heatmap(axes, mark)
            case marks.DecisionRegions():
                _draw_regions(axes, mark, panel)
            case marks.Annotation():
                box = {"boxstyle": "circle,pad=0.2", "fc": "white", "ec": mark.color}
                axes.text(mark.x, mark.y, mark.text, ha="center", va="center", bbox=box, zorder=5)
    handles.pop("", None)
    return handles


def _clip_coordinates(values: Floats, axis: Axis) -> Floats:
    """Clip `values` far outside the limits of `axis`, so that they cannot overflow the renderer."""
    low, high = axis.bounds
    if axis.is_log:
        return np.clip(values, low / 1e9, high * 1e9)
    return np.clip(values, low - 1e3 * (high - low), high + 1e3 * (high - low))


def _draw_line(axes: Axes, line: marks.Line, panel: Panel) -> Artist:
    y = _clip_coordinates(line.y, panel.y)
    return axes.add_line(
        Line2D(line.x, y, color=line.color, ls=line.style, lw=line.width, marker=line.marker, ms=4)
    )


def _draw_bars(axes: Axes, bars: marks.Bars) -> None:
    offsets = np.array([-0.36, -0.36, 0.36, 0.36])
    rectangles = (np.c_[[0, end, end, 0], y + offsets] for y, end in enumerate(bars.lengths))
    _draw_polygons(axes, rectangles, bars.color, alpha=1)


def _draw_polygons(axes: Axes, vertices: Iterable[Floats], color: str, alpha: float) -> Artist:
    polygons = PolyCollection(list(vertices), facecolors=color, alpha=alpha, linewidths=0)
    return axes.add_collection(polygons, autolim=False)


def _draw_error_band(axes: Axes, band: marks.ErrorBand, panel: Panel) -> Artist:
    is_defined = ~np.isnan(band.low + band.high)
    x = band.x[is_defined]
    low, high = (_clip_coordinates(y[is_defined], panel.y) for y in (band.low, band.high))
    if not band.as_bars:
        outline = np.column_stack([np.r_[x, x[::-1]], np.r_[low, high[::-1]]])
        return _draw_polygons(axes, [outline], band.color, alpha=0.16)
    # NaN interrupts a line, so one artist draws all the bars.
    y = np.column_stack([low, high, np.full_like(x, np.nan)]).ravel()
    return axes.add_line(Line2D(x.repeat(3), y, color=band.color, lw=0.8, alpha=0.6))


def _draw_scatter(axes: Axes, points: marks.Scatter, panel: Panel) -> LegendHandles:
    x, y = np.clip(points.x, *panel.x.bounds), np.clip(points.y, *panel.y.bounds)
    inside = (x == points.x) & (y == points.y)
    marker, color = points.marker, points.color
    if points.areas is None:
        size = np.interp(len(x), (60, 400, 2500), (5, 3.4, 2.4))
        alpha = np.interp(len(x), (60, 400, 2500), (0.9, 0.7, 0.45))
        line = Line2D(x[inside], y[inside], ls="", marker=marker, color=color, mew=0)
        axes.add_line(line).set(markersize=size, alpha=alpha)
    else:
        axes.scatter(x, y, points.areas, color, marker=marker, alpha=0.7, linewidths=0)
    handles: LegendHandles = {
        points.label: Line2D([], [], ls="", marker=marker, color=color, ms=4.5)
    }
    if (outside := ~inside & ~np.isnan(x + y)).any():
        x, y = x[outside], y[outside]
        axes.add_line(Line2D(x, y, ls="", marker="x", color=color, ms=5, clip_on=False))
        handles[OFF_SCALE_LABEL] = Line2D([], [], ls="", marker="x", color=BLACK, ms=5)
    return handles


def _draw_heatmap(axes: Axes, heatmap: marks.Heatmap) -> None:
    row_count, column_count = heatmap.intensities.shape
    edges = np.arange(column_count + 1) - 0.5, np.arange(row_count + 1) - 0.5
    mesh = axes.pcolormesh(
        *edges, heatmap.intensities, cmap="Blues", vmin=0, vmax=1.1, edgecolors="white", lw=0.5
    )
    if scale := heatmap.scale:
        inch = axes.figure.dpi / axes.bbox.width  # as a fraction of the axes' width
        bar_axes = axes.inset_axes((1 + 0.12 * inch, 0, 0.14 * inch, 1))
        color_bar = axes.figure.colorbar(mesh, bar_axes, label=scale.label)
        color_bar.set_ticks(scale.ticks, labels=scale.tick_labels)
        bar_axes.set_ylim(scale.start, scale.end)
    max_length = max(len(text) for row in heatmap.texts for text in row) or 1
    cell_width = axes.bbox.width * 72 / axes.figure.dpi / column_count  # points
    size = min(10, 1.3 * cell_width / max_length)
    for (row, column), intensity in np.ndenumerate(heatmap.intensities):
        if text := heatmap.texts[row][column]:
            color = "white" if intensity > 0.62 else BLACK
            axes.text(column, row, text, ha="center", va="center_baseline", color=color, size=size)


def _draw_regions(axes: Axes, regions: marks.DecisionRegions, panel: Panel) -> None:
    row_count, column_count = regions.class_indices.shape
    x = np.linspace(panel.x.start, panel.x.end, column_count)
    y = np.linspace(panel.y.start, panel.y.end, row_count)
    class_indices, margins = np.unique(regions.class_indices), regions.margins
    for index in class_indices:
        signs = np.where(regions.class_indices == index, 1.0, -1.0)
        field = _blur(_blur(signs).T).T if margins is None else signs * (margins + 1e-9)
        if regions.filled:
            axes.contourf(x, y, field, [0, 2], colors=get_color(index), alpha=0.14, zorder=0.4)
        # The other classes' boundaries include that of the first.
        if index != class_indices[0] and field.min() < 0 < field.max():
            axes.contour(x, y, field, [0], colors=regions.boundary_color, linewidths=1.2, zorder=3)


def _blur(grid: Floats) -> Floats:
    """Apply a five-tap binomial filter along axis 0, which anti-aliases the boundaries."""
    padded = np.pad(grid, ((2, 2), (0, 0)), mode="edge")
    blurred: Floats = (padded[:-4] + padded[4:] + 4 * (padded[1:-3] + padded[3:-1]) + 6 * grid) / 16
    return blurred
