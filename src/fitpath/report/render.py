"""Rendering of a `Plot` as a PNG image, in the style that all figures share."""

import io
import math
import warnings
from functools import cache
from itertools import accumulate, batched
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.ticker import FixedFormatter, FixedLocator, NullLocator
from PIL import Image

from fitpath.report.artists import OFF_SCALE_LABEL, LegendHandles, draw_marks
from fitpath.report.axes import Axis
from fitpath.report.marks import BLACK, Bars, DecisionRegions, Heatmap, Panel, Plot

DPI = 150
FONT_SIZE, TITLE_SIZE = 9, 10.5  # points
LINE_HEIGHT, PADDING, COLOR_BAR_WIDTH = 0.2, 0.12, 0.8  # inches
CJK_FONTS = (
    *("Noto Sans CJK KR", "Noto Sans CJK JP", "Noto Sans KR", "NanumGothic", "Malgun Gothic"),
    *("Apple SD Gothic Neo", "AppleGothic", "Microsoft YaHei", "Arial Unicode MS"),
)


def render_png(plot: Plot) -> bytes:
    """Return `plot` as the content of a PNG file."""
    with matplotlib.rc_context(get_style()), warnings.catch_warnings():
        # A missing glyph is already visible as a box in the figure.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        canvas = FigureCanvasAgg(build_figure(plot))
        canvas.draw()  # type: ignore[no-untyped-call]
    pixels = canvas.buffer_rgba()  # type: ignore[no-untyped-call]
    file = io.BytesIO()
    image = Image.frombuffer("RGBA", canvas.get_width_height(), pixels).convert("RGB")
    image.save(file, "png", compress_level=1, dpi=(DPI, DPI))
    return file.getvalue()


def build_figure(plot: Plot) -> Figure:
    """Return the Matplotlib figure of `plot`. Call it under the rcParams of `get_style`.

    Margins come from measured text widths, in inches. Matplotlib's constrained layout and
    automatic ticks take about 50% more CPU time, and a run waits for its figures.
    """
    panels = plot.panels
    tick_width = max(_measure_tick_labels(panel.y) for panel in panels)
    rows = list(batched(panels, plot.column_count, strict=False))
    tick_heights = [
        max(LINE_HEIGHT * 0.7, *(_measure_rotated(p.x, plot.width) for p in row)) for row in rows
    ]
    left = tick_width + 2 * PADDING + LINE_HEIGHT * any(panel.y.label for panel in panels)
    x_label_height = LINE_HEIGHT * any(panel.x.label for panel in panels) + 2 * PADDING
    title_height = LINE_HEIGHT * 1.2 * any(panel.title for panel in panels)
    has_color_bar = any(isinstance(m, Heatmap) and m.scale for p in panels for m in p.marks)
    right = COLOR_BAR_WIDTH if has_color_bar else PADDING
    cell_width = left + plot.width + right
    row_heights = [title_height + plot.height + each + x_label_height for each in tick_heights]
    width = max(plot.column_count * cell_width, _measure_text(plot.title, TITLE_SIZE)) + 2 * PADDING

    figure = Figure((width, sum(row_heights)), dpi=DPI)
    handles: LegendHandles = {}
    boxes = {}
    for index, panel in enumerate(panels):
        row, column = divmod(index, plot.column_count)
        corner = column * cell_width + left, sum(row_heights[row:]) - title_height - plot.height
        box = (*corner, plot.width, plot.height)
        axes = figure.add_axes(_normalize_box(box, figure))
        boxes[axes] = box
        _configure_axes(axes, panel, plot)
        axes.xaxis.set_label_coords(0.5, -(tick_heights[row] + PADDING) / plot.height)
        axes.yaxis.set_label_coords(-(tick_width + PADDING * 1.2) / plot.width, 0.5)
        handles |= draw_marks(axes, panel)

    # The legend's height is known only now, so the figure grows to hold it.
    labels = sorted(handles, key=lambda label: label == OFF_SCALE_LABEL)
    legend_columns = _count_legend_columns(labels, width - 2 * PADDING)
    legend_height = LINE_HEIGHT * math.ceil(len(labels) / legend_columns)
    top = sum(row_heights) + legend_height + PADDING / 2
    figure.set_size_inches(width, top + LINE_HEIGHT + PADDING)
    for axes, box in boxes.items():
        axes.set_position(_normalize_box(box, figure))
    inches = figure.dpi_scale_trans
    figure.text(PADDING, top + 0.07, plot.title, size=TITLE_SIZE, transform=inches)
    if labels:
        legend = figure.legend(
            [handles[label] for label in labels],
            # Matplotlib omits labels that start with an underscore.
            [f"\N{ZERO WIDTH SPACE}{label}" for label in labels],
            ncols=legend_columns,
            loc="upper left",
        )
        legend.set_bbox_to_anchor((PADDING, top - 0.02), inches)
    return figure


def _normalize_box(box: tuple[float, ...], figure: Figure) -> tuple[float, float, float, float]:
    """Convert (left, bottom, width, height) from inches to fractions of `figure`."""
    width, height = figure.get_size_inches()
    return box[0] / width, box[1] / height, box[2] / width, box[3] / height


def _configure_axes(axes: Axes, panel: Panel, plot: Plot) -> None:
    for artist, axis in ((axes.xaxis, panel.x), (axes.yaxis, panel.y)):
        if axis.is_log:
            axes.set(**{f"{artist.axis_name}scale": "log"})
        artist.set_major_locator(FixedLocator(axis.ticks))
        artist.set_major_formatter(FixedFormatter(axis.tick_labels))
        artist.set_minor_locator(NullLocator())
        artist.set_label_text(axis.label)
    axes.set_xlim(panel.x.start, panel.x.end)
    axes.set_ylim(panel.y.start, panel.y.end)
    if _measure_rotated(panel.x, plot.width):
        axes.tick_params("x", labelrotation=90)
    if any(isinstance(mark, Bars) for mark in panel.marks):
        axes.grid(axis="x")
    elif not any(isinstance(mark, Heatmap | DecisionRegions) for mark in panel.marks):
        axes.grid(axis="y")
    axes.set_title(panel.title)


def _measure_tick_labels(axis: Axis) -> float:
    return max(_measure_text(label) for label in ["", *axis.tick_labels])


def _measure_rotated(x_axis: Axis, width: float) -> float:
    """Return the tick labels' height if they must be rotated to fit `width`, and otherwise 0."""
    longest = _measure_tick_labels(x_axis)
    return longest if (longest + 0.03) * len(x_axis.tick_labels) > width else 0.0


def _count_legend_columns(labels: list[str], available_width: float) -> int:
    widths = sorted((_measure_text(label) + 0.5 for label in labels), reverse=True)
    max_columns = max(1, sum(total <= available_width for total in accumulate(widths)))
    return math.ceil(len(labels) / math.ceil(len(labels) / max_columns)) if labels else 1


@cache
def _measure_text(text: str, size: float = FONT_SIZE) -> float:
    """Return the width of `text` in inches."""
    renderer: Any = RendererAgg(1, 1, DPI)  # type: ignore[no-untyped-call]
    pixels, _, _ = renderer.get_text_width_height_descent(text, FontProperties(size=size), False)
    return float(pixels) / DPI


@cache
def get_style() -> dict[Any, Any]:
    """Return the rcParams that all figures share."""
    installed = {font.name for font in fontManager.ttflist}
    return {
        "font.family": ["DejaVu Sans", *[name for name in CJK_FONTS if name in installed][:1]],
        "font.size": FONT_SIZE,
        "text.parse_math": False,
        "text.usetex": False,
        **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), BLACK),
        **dict.fromkeys(("figure.facecolor", "axes.facecolor"), "white"),
        **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon"), False),
        **dict.fromkeys(("legend.borderpad", "legend.borderaxespad"), 0),
        "axes.axisbelow": True,
        "axes.edgecolor": "#555555",
        "axes.titlesize": FONT_SIZE,
        "axes.titley": 1.0,  # a fixed position avoids measuring the axes
        "grid.color": "#E8E8E8",
        "legend.columnspacing": 1.4,
        "legend.handlelength": 1.8,
        "legend.handletextpad": 0.5,
    }
