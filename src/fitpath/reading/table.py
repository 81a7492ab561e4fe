"""The parsed table, whose rows can be iterated repeatedly from memory or from disk."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np

from fitpath.inference.arrays import Floats, Ints, Mask
from fitpath.inference.columns import Column, Label
from fitpath.inference.dates import TIME_OF_DAY_FORMAT

BLOCK_CELLS, MAX_BLOCK_ROWS = 1 << 21, 1 << 15
MAX_SKIPPED_CELLS = 4096  # between rows; reading more takes longer than seeking to each row


class Matrix(Protocol):
    """Sliceable rows of float64: a NumPy array or a FileMatrix."""

    def __getitem__(self, rows: slice, /) -> Floats: ...


@dataclass(frozen=True)
class ColumnReading:
    """How one source column was read: a row of the summary and of columns.csv."""

    name: str
    role: str  # input, target, weight, exposure, frequency, split or left out
    kind: str
    missing: int = 0  # the number of missing values
    detail: str = ""


@dataclass(frozen=True, eq=False)
class Table:
    """The inputs `x` (rows, columns), encoded as `Column` describes, and per-row vectors."""

    columns: tuple[Column, ...]
    x: Matrix
    y: Floats  # for classification, indices into `classes`
    weight: Floats
    target: str = "y"
    classes: tuple[Label, ...] = ()  # sorted; empty for regression
    positive: int = 1  # the index of the positive class, in binary classification
    test: Mask | None = None  # set if the source defines its own test rows
    key: Floats | None = None  # `validation.column`: group codes, or times
    source_rows: Ints | None = None  # each row's number among its file's data rows, from 1
    name: str = "arrays"
    source: str = ""  # without credentials
    digest: str = ""
    readings: tuple[ColumnReading, ...] = ()
    notes: tuple[str, ...] = ()  # sentences for the summary
    exposure_index: int | None = None  # the index in `columns` of `data.exposure`
    frequency: Ints | None = None  # `data.frequency`: the number of observations in each row
    # How the target, the weights and the like were parsed, by setting: "data.target", ...
    vector_columns: dict[str, Column] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.y)

    def iter_blocks(self, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
        """Yield (row indices, inputs) blocks of bounded size for the ascending indices `rows`."""
        size = min(MAX_BLOCK_ROWS, max(1, BLOCK_CELLS // max(1, len(self.columns))))
        edges = np.searchsorted(rows, np.arange(size, len(self), size, dtype=rows.dtype))
        for part in np.split(rows, edges):
            if not len(part):
                continue
            if (part[-1] - part[0]) // len(part) * len(self.columns) > MAX_SKIPPED_CELLS:
                yield part, np.concatenate([self.x[row : row + 1] for row in part.tolist()])
            else:
                block = self.x[part[0] : part[-1] + 1]
                yield part, block if len(block) == len(part) else block.take(part - part[0], axis=0)

    def sum_weights(self, rows: Ints, values: Floats | None = None) -> float:
        """Return the total weight of `rows`, or the weighted sum of their `values` (all rows,)."""
        blocks = np.array_split(rows, 1 + len(rows) // MAX_BLOCK_ROWS)  # to copy few rows at once
        if values is None:
            return float(sum(self.weight[block].sum() for block in blocks))
        return float(sum(values[block] @ self.weight[block] for block in blocks))

    @cached_property
    def has_integer_weights(self) -> bool:
        """Whether the weights act as repeated rows. Other weights have an arbitrary unit."""
        blocks = np.array_split(self.weight, 1 + len(self) // MAX_BLOCK_ROWS)
        return all((block == np.floor(block)).all() for block in blocks)

    def count_observations(self, rows: Ints) -> Floats:
        """Return how many rows each of `rows` counts as, where a rule needs a sample size."""
        counts = self.weight[rows] if self.has_integer_weights else np.ones(len(rows))
        return np.maximum(counts, 1, out=counts)

    @property
    def date_indices(self) -> list[int]:
        """The columns that hold dates, as opposed to times of day."""
        return [
            index
            for index, column in enumerate(self.columns)
            if column.kind == "date" and column.date_format != TIME_OF_DAY_FORMAT
        ]

    def get_row_number(self, index: int) -> int:
        """Return the row's number among its file's data rows, from 1."""
        return index + 1 if self.source_rows is None else int(self.source_rows[index])

    def format_column_names(self, mask: Mask) -> str:
        """Return the first few of the columns that `mask` selects, quoted, for a message."""
        names = [f"'{self.columns[index].name}'" for index in np.flatnonzero(mask)]
        return ", ".join(names[:4] + ["..."] * (len(names) > 4))

    def take_rows(self, rows: Ints) -> Floats:
        """Return the inputs (len(rows), columns) for the ascending indices `rows`."""
        parts = [x for _, x in self.iter_blocks(rows)] or [np.empty((0, len(self.columns)))]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
