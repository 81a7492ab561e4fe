"""Axis limits and ticks, computed without importing Matplotlib and stored with the charts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from fitpath.inference.arrays import Floats
from fitpath.inference.columns import Column
from fitpath.inference.dates import TIME_OF_DAY_FORMAT
from fitpath.report.text import format_metric_name, shorten_name
from fitpath.settings.validation import LOWER_IS_BETTER

SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
PADDING_FRACTION = 0.04
DATE_STEPS = (  # NumPy's units, and the multiples of each that can separate ticks
    *(("m", step) for step in (1, 2, 5, 15, 30, 60, 120, 240, 360, 720)),
    *(("D", step) for step in (1, 2, 4, 7, 14)),
    *(("M", step) for step in (1, 2, 3, 4, 6)),
    *(("Y", step) for step in (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000)),
)
DATE_OFFSETS = {"D": 3, "Y": 1970}  # from NumPy's epoch, so that ticks are Mondays and round years
MAX_MAGNITUDE = 1e150  # larger values overflow Matplotlib's transforms


@dataclass(frozen=True)
class Axis:
    """An axis from `start` to `end` in data units; it is inverted if `start` > `end`."""

    label: str
    start: float
    end: float
    ticks: Sequence[float]
    tick_labels: Sequence[str]
    is_log: bool = False

    @property
    def bounds(self) -> tuple[float, float]:
        """The limits in ascending order."""
        return min(self.start, self.end), max(self.start, self.end)


def compute_extent(*values: ArrayLike, above: float = -MAX_MAGNITUDE) -> tuple[float, float]:
    """Return the minimum and maximum of the drawable `values` over `above`, or (1, 1) if none."""
    extrema: list[float] = []
    for array in (np.asarray(part, dtype=float) for part in values):
        is_drawable = (array > above) & (array < MAX_MAGNITUDE)
        if is_drawable.any():
            extrema.append(array.min(where=is_drawable, initial=np.inf))
            extrema.append(array.max(where=is_drawable, initial=-np.inf))
    return float(min(extrema, default=1)), float(max(extrema, default=1))


def build_linear_axis(label: str, *values: ArrayLike, integer_ticks: bool = False) -> Axis:
    """Return a linear axis that spans `values`, with a tick step of 1, 2 or 5 times 10^k."""
    low, high = compute_extent(*values)
    magnitude = max(abs(low), abs(high))
    is_constant = high - low <= 1e-12 * magnitude
    padding = (0.1 * magnitude or 1.0) if is_constant else PADDING_FRACTION * (high - low)
    low, high = low - padding, high + padding
    min_step = max((high - low) / 7.5, 1.0 if integer_ticks else 0.0)
    decade = 10.0 ** math.floor(math.log10(min_step))
    step = next(factor * decade for factor in (1, 2, 5, 10) if factor * decade >= min_step)
    ticks = [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]
    decimals = -math.floor(math.log10(step) + 1e-9)
    if magnitude >= 1e10 or decimals > 6:
        spec = f".{max(1, math.floor(math.log10(magnitude)) + decimals + 1)}g"
    else:
        spec = f"{',' if magnitude >= 1e4 else ''}.{max(0, decimals)}f"
    tick_labels = [format(tick, spec).replace("-", "\N{MINUS SIGN}") for tick in ticks]
    return Axis(label, low, high, ticks, tick_labels)


def build_log_axis(label: str, *values: ArrayLike) -> Axis:
    """Return a logarithmic axis that spans the positive `values`."""
    low, high = (math.log10(end) for end in compute_extent(*values, above=1 / MAX_MAGNITUDE))
    padding = PADDING_FRACTION * (high - low) or 0.5
    low, high = low - padding, high + padding
    stride = math.ceil((high - low) / 8)
    exponents = [e for e in range(math.floor(low), math.ceil(high)) if e % stride == 0]
    mantissas = (1,) if high - low > 2.4 else (1, 2, 5) if high - low > 0.7 else range(1, 10)
    pairs = [(m, e) for e in exponents for m in mantissas if low <= e + math.log10(m) <= high]
    ticks = [mantissa * 10.0**exponent for mantissa, exponent in pairs]
    if all(-3 <= exponent <= 4 for _, exponent in pairs):
        labels = [f"{tick:,g}" for tick in ticks]
    else:
        labels = [f"{m}·10{str(e).translate(SUPERSCRIPTS)}".removeprefix("1·") for m, e in pairs]
    return Axis(label, 10**low, 10**high, ticks, labels, is_log=True)


def build_column_axis(label: str, column: Column, values: Floats, max_dates: int = 5) -> Axis:
    """Return an axis that spans `values` of `column`: numbers, dates or times of day."""
    if column.kind != "date":
        return build_linear_axis(label, values, integer_ticks=not (values % 1).any())
    axis = build_date_axis(label, values, max_dates)
    if column.date_format != TIME_OF_DAY_FORMAT:
        return axis
    minutes = [round(tick * 1440) for tick in axis.ticks]
    return replace(axis, tick_labels=[f"{m // 60:02}:{m % 60:02}" for m in minutes])


def build_date_axis(label: str, days: Floats, max_ticks: int = 5) -> Axis:
    """Return an axis that spans `days` since 1970, with its ticks on calendar boundaries."""
    axis = build_linear_axis(label, days)
    limits = (np.array(axis.bounds) * 86_400).astype("datetime64[s]")
    finer: tuple[str, range] | None = None
    for unit, step in DATE_STEPS:
        first, last = limits.astype(f"datetime64[{unit}]").astype(np.int64)
        counts = range(first + step - (first + DATE_OFFSETS.get(unit, 0)) % step, last + 1, step)
        if len(counts) <= max_ticks:
            break
        finer = unit, counts
    if len(counts) < 2 and finer:  # one tick gives no scale
        unit, counts = finer[0], finer[1][::2]
    times = np.array(counts, np.int64).astype(f"datetime64[{unit}]")
    # A time has no year, so that five labels fit.
    labels = [f"{t}"[5:].replace("T", " ") if unit == "m" else f"{t}" for t in times]
    ticks = times.astype("datetime64[s]").astype(np.int64) / 86_400
    return replace(axis, ticks=ticks.tolist(), tick_labels=labels)


def build_category_axis(
    label: str, names: Sequence[object], inverted: bool = False, limit: int = 32
) -> Axis:
    """Return an axis with `names`, shortened to `limit` characters, at 0, 1, 2, ..."""
    start, end = (len(names) - 0.5, -0.5) if inverted else (-0.5, len(names) - 0.5)
    tick_labels = [shorten_name(name, limit) for name in names]
    return Axis(label, start, end, list(range(len(names))), tick_labels)


def build_parameter_axis(label: str, values: Floats) -> tuple[Axis, Floats]:
    """Return an axis for a hyperparameter's `values`, and each value's coordinate on it.

    The axis is logarithmic if the values span decades. Zero then gets a tick at the left end.
    """
    low, high = compute_extent(values, above=0)
    if high < 30 * low or np.median(values) > 0.4 * high or (values < 0).any():
        return build_linear_axis(label, values, integer_ticks=not (values % 1).any()), values
    axis = build_log_axis(label, values)
    if (values > 0).all():
        return axis, values
    zero = axis.start / (high / low) ** 0.12
    ticks, tick_labels = [zero, *axis.ticks], ["0", *axis.tick_labels]
    axis = replace(axis, start=zero * axis.start / low, ticks=ticks, tick_labels=tick_labels)
    return axis, np.where(values > 0, values, zero)


def build_score_axis(metric: str, held_out: ArrayLike, *others: ArrayLike) -> Axis:
    """Return an axis for `metric` that resolves the best `held_out` scores.

    It also spans `others`, except for scores so poor that they would compress the rest.
    """
    label = format_metric_name(metric)
    low, high = compute_extent(held_out, *others)
    if metric not in LOWER_IS_BETTER:
        best = compute_extent(held_out)[1]
        return build_linear_axis(label, max(low, min(best, 0.5) - 1), high)
    best = compute_extent(held_out, above=0)[0]
    if high < 12 * best:
        return build_linear_axis(label, low, high)
    return build_log_axis(label, max(low, best / 30), min(high, best * 1e7))
