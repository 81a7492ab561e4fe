"""Reading a labelled file into a Table that has a saved model's columns and classes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from fitpath.inference.arrays import Floats
from fitpath.inference.columns import UNSEEN, Column, Label
from fitpath.inference.errors import InputError, format_suggestion
from fitpath.inference.parse import build_level_finder, match_names, normalize_name, parse_cells
from fitpath.inference.predictor import Predictor
from fitpath.inference.text import MISSING_MARKERS
from fitpath.progress import Progress, ignore_progress
from fitpath.reading.buffer import RowBuffer
from fitpath.reading.build import check_vector
from fitpath.reading.classes import is_same_label
from fitpath.reading.digest import compute_digest, open_origins
from fitpath.reading.location import get_file_name, redact_location
from fitpath.reading.parsed_rows import ParsedRows
from fitpath.reading.passes import read_test_rows
from fitpath.reading.plan import ColumnPlan
from fitpath.reading.roles import Roles
from fitpath.reading.sources import open_source
from fitpath.reading.table import ColumnReading, Matrix, Table
from fitpath.settings import TableSettings

_WEIGHT_SETTINGS = ("data.weight", "data.frequency")


def load_labelled_table(
    settings: TableSettings,
    predictor: Predictor,
    vector_columns: Mapping[str, Column],
    progress: Progress = ignore_progress,
) -> Table:
    """Read the rows of `settings.path` that have a target, as the inputs of `predictor`.

    `vector_columns` are those of the training table. Of these, only the target is required.
    """
    vectors = {**vector_columns, "data.target": _build_target(predictor, vector_columns)}
    with open_origins(settings) as origins:
        expected = [*(column.name for column in predictor.columns), predictor.target]
        source = open_source(origins[0], settings, expected)
        present = match_names(source.names, [normalize_name(c.name) for c in vectors.values()])
        vectors = {s: c for s, c in vectors.items() if normalize_name(c.name) in present}
        if "data.target" not in vectors:
            raise InputError(
                f"{source.name} has no column '{predictor.target}', the model's target, so there "
                f"is nothing to score. {format_suggestion(predictor.target, source.names)} For "
                "rows without labels, use fitpath predict."
            )
        plan = {c.name: ColumnPlan(0, c, "input") for c in predictor.columns}
        for setting, column in vectors.items():
            role = "split" if setting == "validation.column" else setting.removeprefix("data.")
            plan.setdefault(column.name, ColumnPlan(0, column, role))
        for name, entry in plan.items():
            markers = (*entry.column.missing, *map(str, settings.missing))
            plan[name] = replace(entry, column=replace(entry.column, missing=markers))
        names = {setting: column.name for setting, column in vectors.items()}
        if predictor.exposure_index is not None:
            names["data.exposure"] = predictor.columns[predictor.exposure_index].name
        roles = Roles({}, predictor.target, names, set(), set(), {})
        rows = read_test_rows(source, settings, roles, plan, progress)
        digest = compute_digest(origins)

    weight = np.ones(len(rows))
    for setting in names.keys() - {"validation.column"}:
        check_vector(rows, setting, names[setting])
    for setting in names.keys() & _WEIGHT_SETTINGS:
        weight *= rows.vectors[names[setting]]
    if not weight.any():
        raise InputError(f"Every row of {source.name} has a weight of 0.")
    if "validation.column" in vectors and vectors["validation.column"].kind == "category":
        del vectors["validation.column"]  # the codes of its levels are not times
    notes = source.list_notes()
    if count := rows.missing_target_count:
        notes.append(f"Left out {count:,} row{'s' * (count > 1)} with no '{predictor.target}'.")
    return Table(
        columns=predictor.columns,
        x=_build_matrix(rows, predictor.columns),
        y=_encode_classes(rows, predictor) if predictor.classes else rows.vectors[predictor.target],
        weight=weight,
        target=predictor.target,
        classes=predictor.classes,
        positive=predictor.positive,
        key=rows.vectors[names["validation.column"]] if "validation.column" in vectors else None,
        source_rows=rows.row_numbers,
        name=Path(get_file_name(settings.path)).stem,
        source=redact_location(settings.path),
        digest=digest,
        readings=_list_readings(rows),
        notes=tuple(notes),
        exposure_index=predictor.exposure_index,
        vector_columns=vectors,
    )


def _build_target(predictor: Predictor, vector_columns: Mapping[str, Column]) -> Column:
    column = vector_columns.get("data.target", Column(predictor.target))
    if not predictor.classes:
        return column
    markers = (marker for marker in MISSING_MARKERS if marker not in predictor.classes)
    return Column(column.name, "category", missing=(*column.missing, *markers))


def _encode_classes(rows: ParsedRows, predictor: Predictor) -> Floats:
    """Return each row's index into the classes of `predictor`."""
    spellings = list(rows.accumulators[predictor.target].level_codes)
    codes = rows.vectors[predictor.target].astype(int)
    y: Floats = np.array([_find_class(text, predictor.classes) for text in spellings])[codes]
    if len(unknown := np.flatnonzero(y == UNSEEN)):
        label = spellings[codes[unknown[0]]]
        raise InputError(
            f"{rows.source.format_location(rows.lines[unknown[0]])}, column '{predictor.target}': "
            f"the model has no class '{label}' (rows with an unknown class: {len(unknown):,}). "
            f"{format_suggestion(label, map(str, predictor.classes))} Correct the labels, or leave "
            "their rows out by adding the class to data.missing."
        )
    return y


def _find_class(spelling: str, classes: Sequence[Label]) -> float:
    index = build_level_finder(tuple(map(str, classes)), True)(spelling)
    if index == UNSEEN and len(classes) == 2:  # true is also written as 1 or yes
        matches = [is_same_label(label, spelling) for label in classes]
        return float(matches.index(True)) if sum(matches) == 1 else UNSEEN
    return index


def _build_matrix(rows: ParsedRows, columns: Sequence[Column]) -> Matrix:
    """Replace the codes of each category's spellings with the indices of the model's levels."""
    level_indices = {}
    for index, column in enumerate(columns):
        if column.kind == "category":
            spellings = pa.array(list(rows.accumulators[column.name].level_codes), pa.string())
            level_indices[index] = np.append(parse_cells(spellings, column), np.nan)
    if not level_indices:
        return rows.buffer.to_matrix()
    buffer = RowBuffer()
    for block in rows.buffer.iter_blocks():
        for index, indices in level_indices.items():
            block[:, index] = indices[np.nan_to_num(block[:, index], nan=-1).astype(int)]
        buffer.append(block)
    return buffer.to_matrix()


def _list_readings(rows: ParsedRows) -> tuple[ColumnReading, ...]:
    readings = {
        entry.index: ColumnReading(
            name, entry.role, entry.column.kind, rows.accumulators[name].missing_count
        )
        for name, entry in rows.plan.items()
    }
    return tuple(
        readings.get(index, ColumnReading(name, "left out", "", detail="not in the model"))
        for index, name in enumerate(rows.source.names)
    )
