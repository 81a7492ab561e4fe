"""Preparing a table for its split, so that the split does not distort the scores."""

from dataclasses import dataclass, replace

import numpy as np

from fitpath.experiment.leakage import find_copy_groups, find_identifier_groups, is_cross_tabulation
from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.errors import InputError
from fitpath.reading.table import Matrix, Table
from fitpath.settings import Settings, TableSettings

MAX_ADDED_ROWS = 1_000_000  # by data.frequency; beyond it, a row stands for several observations


def prepare_table(table: Table, settings: Settings) -> Table:
    """Expand `data.frequency`, and set `key` to the groups of rows that must stay in one split."""
    if table.frequency is not None:
        return _expand_frequencies(table, table.frequency)
    data, scheme = settings.data, settings.validation.name
    if not isinstance(data, TableSettings) or table.key is not None or scheme == "time":
        return table
    if data.weight and (data.test_size or scheme != "none") and is_cross_tabulation(table):
        raise InputError(
            f"The table is a cross-tabulation, and holding out whole cells would distort every "
            f"score. If '{data.weight}' counts observations, use data.frequency={data.weight} in "
            "place of data.weight."
        )
    if identifier := find_identifier_groups(table):
        index, groups = identifier
        name = table.columns[index].name
        if name not in data.features:  # otherwise the user has asked for it as an input
            table = _drop_column(table, index)
        note = (
            f"'{table.target}' is constant within each '{name}', so the folds and the test split "
            "keep its rows together."
        )
    elif (copies := find_copy_groups(table)) is not None:
        groups, copy_count = copies, len(table) - int(copies.max()) - 1
        note = (
            f"{copy_count:,} rows repeat another row's inputs, so the folds and the test split "
            "keep such rows together."
        )
    else:
        return table
    return replace(table, key=groups, notes=(*table.notes, note))


@dataclass(frozen=True)
class _RepeatedRows:
    matrix: Matrix
    rows: Ints  # ascending

    def __getitem__(self, rows: slice, /) -> Floats:
        selected = self.rows[rows]
        block: Floats = self.matrix[selected[0] : selected[-1] + 1]
        return np.asarray(block[selected - selected[0]])


@dataclass(frozen=True)
class _WithoutColumn:
    matrix: Matrix
    index: int

    def __getitem__(self, rows: slice, /) -> Floats:
        return np.delete(self.matrix[rows], self.index, axis=1)


def _expand_frequencies(table: Table, frequency: Ints) -> Table:
    copied_fraction = min(1, MAX_ADDED_ROWS / max(1, int(frequency.sum())))
    copy_counts = np.ceil(frequency * copied_fraction).astype(int)
    rows = np.repeat(np.arange(len(table)), copy_counts)
    if not len(rows):
        raise InputError("data.frequency is 0 in every row.")
    test, key, source_rows = (
        None if values is None else values[rows]
        for values in (table.test, table.key, table.source_rows)
    )
    return replace(
        table,
        x=_RepeatedRows(table.x, rows),
        y=table.y[rows],
        weight=table.weight[rows] * frequency[rows] / copy_counts[rows],
        test=test,  # type: ignore[arg-type]
        key=key,  # type: ignore[arg-type]
        source_rows=source_rows,  # type: ignore[arg-type]
        frequency=None,
    )


def _drop_column(table: Table, index: int) -> Table:
    name, exposure = table.columns[index].name, table.exposure_index
    return replace(
        table,
        x=_WithoutColumn(table.x, index),
        columns=table.columns[:index] + table.columns[index + 1 :],
        exposure_index=None if exposure is None else exposure - (index < exposure),
        readings=tuple(
            replace(reading, role="split") if reading.name == name else reading
            for reading in table.readings
        ),
    )
