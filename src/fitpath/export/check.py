"""Running an export on generated rows, and comparing its results with the Predictor's."""

import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import datetime, time, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
from sqlglot import exp

from fitpath.export.sql import SqlOptions
from fitpath.inference.columns import Column
from fitpath.inference.dates import TIME_OF_DAY_FORMAT
from fitpath.inference.errors import InputError
from fitpath.inference.parse import list_missing_codes, parse_cells
from fitpath.inference.predictor import Predictor

TOLERANCE = 1e-9  # relative to the value or, if that is larger, to its column's median magnitude
MIN_BLOCK_ROWS = 100
FAR_DISTANCES = (0.1, 0.5, 3.0, 100.0)  # beyond the training range, in multiples of that range
SQLITE_MAX_DEPTH = 1000  # its default, which some builds raise
_DAY_RANGE = (-80_000.0, 80_000.0)  # from 1750 to 2189

type Row = dict[str, Any]


def generate_rows(predictor: Predictor) -> list[Row]:
    """Return typed rows in three blocks: within training's range, then with some and many outside.

    The first block has every level and both ends of each range. The others add missing values,
    unseen levels, and numbers far beyond the range.
    """
    rng, numbers = np.random.default_rng(0), predictor.encoding.numbers
    ranges = dict(zip(numbers.columns.tolist(), numbers.ranges.T.tolist(), strict=True))
    size = max([MIN_BLOCK_ROWS, *(len(column.levels) for column in predictor.columns)])
    rates = np.repeat([0, min(0.2, 1 / max(1, len(predictor.columns))), 0.5], [size, 100, 100])
    cells = {}
    for index, column in enumerate(predictor.columns):
        covered, uncovered = _list_cells(column, ranges.get(index), size, rng)
        if index == predictor.exposure_index:
            covered, uncovered = [abs(x) for x in covered], [0.0, 1e6]
        order = np.concatenate([rng.permutation(size), rng.integers(size, size=len(rates) - size)])
        cells[column.name] = [
            uncovered[rng.integers(len(uncovered))]
            if rng.random() < rate
            else covered[i % len(covered)]
            for i, rate in zip(order, rates, strict=True)
        ]
    return [{name: values[i] for name, values in cells.items()} for i in range(len(rates))]


def predict_rows(predictor: Predictor, rows: Sequence[Row]) -> dict[str, Any]:
    """Return `predict_details` for `rows`, in which each column's cells have one type."""
    x = np.empty((len(rows), len(predictor.columns)))
    for index, column in enumerate(predictor.columns):
        cells = [row[column.name] for row in rows]
        if column.date_format == TIME_OF_DAY_FORMAT:
            cells = [_format_temporal(cell) for cell in cells]
        x[:, index] = parse_cells(pa.array(cells), column)
    return predictor.predict_details(x)


def run_python(source: str, rows: Sequence[Row]) -> list[Row]:
    """Return the results of the generated module `source` for `rows`."""
    namespace: dict[str, Any] = {"__name__": "exported_model"}
    exec(compile(source, "<exported model>", "exec"), namespace)
    return list(namespace["predict"](rows))


def run_sqlite(
    query: str, options: SqlOptions, names: Sequence[str], rows: Sequence[Row]
) -> list[Row]:
    """Return the results of `query` on the columns `names` of `rows`, in an in-memory database."""
    # Positional rows fill a table with at least one column, even if the model reads none.
    columns = [exp.to_identifier(name, quoted=True).sql("sqlite") for name in names or ["unused"]]
    table = exp.to_identifier(options.table, quoted=True).sql("sqlite")
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.setlimit(sqlite3.SQLITE_LIMIT_EXPR_DEPTH, SQLITE_MAX_DEPTH)
        connection.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
        connection.executemany(
            f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})",
            ([_format_temporal(row[name]) for name in names] or [None] for row in rows),
        )
        cursor = connection.execute(query)
        header = [entry[0] for entry in cursor.description]
        return [dict(zip(header, values, strict=True)) for values in cursor]


def compare_results(expected: Mapping[str, Any], results: Sequence[Row]) -> float:
    """Return the largest relative difference of `results` from the columns `expected`.

    Raises InputError if it exceeds TOLERANCE, or if a class or a flag differs.
    """
    probabilities = [values for name, values in expected.items() if name.startswith("probability_")]
    largest = 0.0
    for name, values in expected.items():
        actual = np.array([result[name] for result in results], object)
        if name == "outside_range" or (name == "prediction" and probabilities):
            errors = np.where(actual == values.astype(object), 0, np.inf)
            if name == "prediction":  # rounding decides between equally probable classes
                ranked = np.sort(probabilities, axis=0)
                errors[ranked[-1] - ranked[-2] < 1e-12] = 0
        else:
            floor = 1.0 if probabilities else np.median(np.abs(expected["prediction"]))
            scales = np.maximum(np.abs(values), max(floor, np.finfo(np.float64).tiny))
            errors = np.nan_to_num(np.abs(actual.astype(float) - values) / scales, nan=np.inf)
        if errors[index := errors.argmax()] > TOLERANCE:
            raise InputError(
                f"The export disagrees with `fitpath predict`, so nothing was written: on a "
                f"generated row, its '{name}' is {actual[index]!r} instead of "
                f"{values[index].item()!r}. Rounding can cause that if a model's terms nearly "
                "cancel; a penalty or a lower degree prevents it."
            )
        largest = max(largest, float(errors[index]))
    return largest


def _list_cells(
    column: Column, bounds: Sequence[float] | None, size: int, rng: np.random.Generator
) -> tuple[list[Any], list[Any]]:
    """Return cells that training covers, and cells that it may not."""
    if column.kind == "category":
        return [*column.levels] or [None], [None, "an 'unseen' level"]
    if column.kind == "boolean":
        return [False, True], [None]
    low, high = bounds if bounds and np.isfinite(bounds).all() else (0.0, 1.0)
    # Cubes cover the dense end of a skewed column, and whole numbers cover counts and days.
    values = low + (high - low) * rng.random(size - 2) ** rng.choice([1, 3], size - 2)
    values[::3] = values[::3].round().clip(low, high)
    covered, span = [low, high, *values.tolist()], (high - low) or 1.0
    far = [x for distance in FAR_DISTANCES for x in (low - distance * span, high + distance * span)]
    far += list_missing_codes(column)
    missing_cells: list[Any] = [None] * len(FAR_DISTANCES)
    if column.kind == "date":
        timestamps = [_convert_days(days, column) for days in (*covered, *far)]
        return timestamps[:size], timestamps[size:] + missing_cells
    return covered, far + missing_cells


def _convert_days(days: float, column: Column) -> datetime | time:
    timestamp = datetime(1970, 1, 1) + timedelta(float(np.clip(days, *_DAY_RANGE)))
    return timestamp.time() if column.date_format == TIME_OF_DAY_FORMAT else timestamp


def _format_temporal(cell: object) -> object:
    return cell.isoformat() if isinstance(cell, datetime | time) else cell
