"""One pass over a source, which parses its rows according to a plan."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitpath.inference.arrays import Floats, Mask
from fitpath.inference.errors import InputError
from fitpath.progress import PERCENT, Progress
from fitpath.reading import identifiers
from fitpath.reading.accumulator import ColumnAccumulator, build_cell_error, parse_column
from fitpath.reading.blocks import Block, Source
from fitpath.reading.buffer import RowBuffer
from fitpath.reading.plan import Plan
from fitpath.reading.roles import Roles
from fitpath.reading.totals import find_subtotal_labels


class ParsedRows:
    """The rows of `blocks` that have a target and are not on one of the `summed_lines`.

    An unreadable cell is parsed as missing and reported in `error`, not raised: the rest of the
    source may show that the plan was wrong, or that the cell's row is a subtotal.
    """

    def __init__(
        self,
        source: Source,
        blocks: Iterable[Block],
        plan: Plan,
        roles: Roles,
        progress: Progress,
        summed_lines: Collection[int] = (),
    ) -> None:
        self.source, self.plan, self.summed_lines = source, plan, summed_lines
        self.accumulators = {name: ColumnAccumulator(entry.column) for name, entry in plan.items()}
        self.input_names = [name for name, entry in plan.items() if entry.is_model_input]
        self.buffer = RowBuffer()  # the inputs; categories have the accumulators' codes
        self.error: InputError | None = None  # for the first unreadable cell
        self.source_row_count = self.missing_target_count = 0
        self._error_line = 0
        self._roles = roles
        self._vector_parts: dict[str, list[Floats]] = defaultdict(list)
        self._row_parts: list[tuple[NDArray[Any], ...]] = []
        for block in blocks:
            self._add_block(block)
            progress(f"Reading {source.name}", round(100 * block.progress), PERCENT)
        if not self._row_parts:
            raise InputError(f"{source.name} has no rows under its header.")
        self.vectors = {n: np.concatenate(self._vector_parts.pop(n)) for n in [*self._vector_parts]}
        columns = zip(*self._row_parts, strict=True)
        self.lines, self.row_numbers, self.has_subtotal_label = map(np.concatenate, columns)
        self._row_parts.clear()

    def __len__(self) -> int:
        return len(self.lines)

    def _add_block(self, block: Block) -> None:
        target = self._roles.target
        keep = ~block.match_lines(self.summed_lines)
        y = self._parse(block, target, keep)
        has_target = ~np.isnan(y)
        self.missing_target_count += len(y) - int(has_target.sum())
        keep[keep] = has_target

        values = {target: y[has_target]}
        for name, entry in self.plan.items():
            if entry.exclusion_reason:
                self.accumulators[name].missing_count += block.cells[entry.index].null_count
                if entry.column.kind == "number" and identifiers.is_generated_name(name):
                    # Row numbers are kept, because another column may be a copy of them.
                    row_numbers = parse_column(self.source, block, entry.index, entry.column)
                    self._vector_parts[name].append(row_numbers[keep])
            elif name != target:
                values[name] = self._parse(block, name, keep)
        for name, column_values in values.items():
            self.accumulators[name].update(column_values)
        self.accumulators[target].missing_count = self.missing_target_count
        x = np.empty((len(self.input_names), len(values[target])))
        for j, name in enumerate(self.input_names):
            x[j] = values[name]
        self.buffer.append(x.T)
        for name in set(self._roles.vectors.values()):
            self._vector_parts[name].append(values[name])
        row_numbers = (np.flatnonzero(keep) + self.source_row_count + 1).astype(np.int32)
        is_numeric = self.plan[target].column.kind == "number"
        is_labelled = find_subtotal_labels(block) if is_numeric else np.zeros(len(block), bool)
        self._row_parts.append((block.lines[keep].astype(np.int32), row_numbers, is_labelled[keep]))
        self.source_row_count += len(block)

    def _parse(self, block: Block, name: str, keep: Mask) -> Floats:
        entry, accumulator = self.plan[name], self.accumulators[name]
        if entry.column.kind == "category":
            codes = accumulator.encode_levels(block, entry.index, keep)
            if entry.role == "input" and len(accumulator.level_codes) > identifiers.MAX_LEVELS:
                raise InputError(
                    f"Column '{name}' has at least {len(accumulator.level_codes):,} levels, and "
                    f"the limit is {identifiers.MAX_LEVELS:,}. Merge its rare levels, or name "
                    "it in data.drop."
                )
            return codes
        values = parse_column(self.source, block, entry.index, entry.column)
        if (is_unreadable := np.isinf(values)).any():
            values = np.where(is_unreadable, np.nan, values)
            rows = np.flatnonzero(is_unreadable & keep)
            if len(rows) and (self.error is None or block.lines[rows[0]] < self._error_line):
                self._error_line = block.lines[rows[0]]
                self.error = build_cell_error(
                    self.source, block, rows[0], entry.index, entry.column, is_training=True
                )
        return values if keep.all() else values[keep]
