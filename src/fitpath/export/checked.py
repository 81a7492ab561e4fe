"""Exports that have been checked against their Predictor."""

import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from fitpath.export import check
from fitpath.export.description import Description, describe_predictor
from fitpath.export.python import generate_python
from fitpath.export.sql import SqlOptions, generate_sql
from fitpath.inference.columns import Column
from fitpath.inference.errors import InputError
from fitpath.inference.predictor import Predictor


class Export(NamedTuple):
    """Generated `source`, the columns that it reads and returns, and the result of its check."""

    source: str
    inputs: list[Column]
    output_names: list[str]
    checked_row_count: int
    largest_difference: float  # relative, as `check.compare_results` defines it


def export_python(predictor: Predictor) -> Export:
    """Return `predictor` as a Python module, or raise InputError with the reason."""
    description = describe_predictor(predictor)
    source = generate_python(description)
    return _check_export(
        predictor, description, source, lambda rows: check.run_python(source, rows)
    )


def export_sql(predictor: Predictor, options: SqlOptions) -> Export:
    """Return `predictor` as one SELECT, or raise InputError with the reason.

    For any dialect, the check runs the same description's SQLite query.
    """
    description = describe_predictor(predictor)
    source = generate_sql(description, options)
    sqlite_options = SqlOptions(table=options.table if options.dialect == "sqlite" else "input")
    query, inputs = source, description.inputs
    if options != sqlite_options:  # positional names, as another dialect may be case-sensitive
        inputs = {node: replace(column, name=f"c{node.data}") for node, column in inputs.items()}
        outputs = [x._replace(name=f"c{i}") for i, x in enumerate(description.outputs)]
        query = generate_sql(description._replace(inputs=inputs, outputs=outputs), sqlite_options)
    aliases = {inputs[node].name: column.name for node, column in description.inputs.items()}

    def run_query(rows: Sequence[check.Row]) -> list[check.Row]:
        cells = [{alias: row[name] for alias, name in aliases.items()} for row in rows]
        results = check.run_sqlite(query, sqlite_options, list(aliases), cells)
        names = [output.name for output in description.outputs]
        return [dict(zip(names, result.values(), strict=True)) for result in results]

    return _check_export(predictor, description, source, run_query)


def _check_export(
    predictor: Predictor,
    description: Description,
    source: str,
    run: Callable[[Sequence[check.Row]], list[check.Row]],
) -> Export:
    rows = check.generate_rows(predictor)
    expected = check.predict_rows(predictor, rows)
    try:
        results = run(rows)
    except (sqlite3.Error, ArithmeticError, ValueError) as error:
        raise InputError(f"The export failed its check, so nothing was written: {error}") from error
    difference = check.compare_results(expected, results)
    return Export(source, list(description.inputs.values()), list(expected), len(rows), difference)
