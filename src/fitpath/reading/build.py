"""Assembling the parsed rows of the training source, and of a test file, into a Table."""

from collections.abc import Callable, Sequence

import numpy as np

from fitpath.inference.arrays import Floats, Mask
from fitpath.inference.columns import Column, Label
from fitpath.inference.errors import InputError, format_suggestion
from fitpath.inference.text import NA_MARKERS
from fitpath.reading.blocks import format_first_items, format_skip_hint
from fitpath.reading.buffer import RowBuffer
from fitpath.reading.classes import (
    check_classes,
    choose_positive_class,
    is_same_label,
    is_two_valued,
)
from fitpath.reading.date_formats import center_century
from fitpath.reading.exclusions import check_counters
from fitpath.reading.levels import LevelMap, build_level_map
from fitpath.reading.parsed_rows import ParsedRows
from fitpath.reading.plan import Plan
from fitpath.reading.roles import Roles
from fitpath.reading.table import ColumnReading, Matrix, Table
from fitpath.reading.times import compute_times
from fitpath.settings import TableSettings

# By setting: what every row of its column needs, and the test for that. NaN fails each test.
_REQUIREMENTS: dict[str, tuple[str, Callable[[Floats], Mask]]] = {
    "validation.column": ("a value", lambda x: ~np.isnan(x)),
    "data.weight": ("0 or more", lambda x: x >= 0),
    "data.exposure": ("a positive number", lambda x: x > 0),
    "data.frequency": ("a whole number from 0", lambda x: (x >= 0) & (x < 2**53) & (x % 1 == 0)),
}


def check_vector(rows: ParsedRows, setting: str, name: str) -> None:
    """Raise InputError if one of `rows` has a value in the column `name` that `setting` forbids."""
    if setting in _REQUIREMENTS:
        requirement, is_valid = _REQUIREMENTS[setting]
        if len(lines := rows.lines[~is_valid(rows.vectors[name])]):
            raise InputError(
                f"{rows.source.format_location(lines[0])}, column '{name}': {setting} needs "
                f"{requirement} in every row. {format_skip_hint(lines[0])}"
            )


class TableBuilder:
    """Combines `parts`: the training source's rows and, optionally, those of data.test_path."""

    def __init__(
        self, parts: Sequence[ParsedRows], plan: Plan, roles: Roles, settings: TableSettings
    ) -> None:
        self.parts, self.plan, self.roles, self.settings = parts, plan, roles, settings
        self.level_maps = {
            name: self._build_level_map(name)
            for name, entry in plan.items()
            if entry.column.kind == "category" and not entry.exclusion_reason
        }

    def build_table(self, task: str, is_grouped: bool) -> Table:
        """Return the table for `task`. `is_grouped` says that validation.column holds groups."""
        vectors = {setting: self._build_vector(setting) for setting in self.roles.vectors}
        inputs = [name for name, entry in self.plan.items() if entry.is_model_input]
        if not inputs:
            hint = self._describe_exclusions() or "Check data.drop and data.separator."
            source_name = self.parts[0].source.name
            raise InputError(f"{source_name} has no column to predict from. {hint}")
        is_test = self._find_test_rows(vectors)
        y, classes = self._encode_target(vectors["data.target"], is_test, task)
        positive = 1
        if classes:
            check_counters(self.parts[0], self.plan, self.roles, y[: len(self.parts[0])])
            training_y = y if is_test is None else y[~is_test]
            positive = choose_positive_class(classes, training_y, str(self.settings.positive))
        key, frequency = vectors.get("validation.column"), vectors.get("data.frequency")
        if key is not None and is_grouped:
            key = np.unique(key, return_inverse=True)[1].astype(float)
        elif key is not None:
            key = compute_times(self._build_column(self.roles.vectors["validation.column"]), key)
        exposure = self.roles.vectors.get("data.exposure")
        return Table(
            columns=tuple(map(self._build_column, inputs)),
            x=self._build_matrix(inputs),
            y=y,
            weight=vectors.get("data.weight", np.broadcast_to(1.0, len(y))),
            target=self.roles.target,
            classes=classes,
            positive=positive,
            test=is_test,
            key=key,
            source_rows=np.concatenate([part.row_numbers for part in self.parts]),
            readings=tuple(map(self._build_reading, self.parts[0].source.names)),
            notes=tuple(self._list_notes()),
            exposure_index=inputs.index(exposure) if exposure else None,
            frequency=None if frequency is None else frequency.astype(np.int64),
            vector_columns={s: self._build_column(name) for s, name in self.roles.vectors.items()},
        )

    def _build_level_map(self, name: str) -> LevelMap:
        training, *others = self.parts
        is_modelled = self.plan[name].role in ("input", "target")
        return build_level_map(
            training.accumulators[name],
            is_typed=not training.source.separator,
            case_sensitive=self.settings.case_sensitive if is_modelled else True,
            order=self.roles.ordinal.get(name),
            test_spellings=[s for part in others for s in part.accumulators[name].level_codes],
            is_target=name == self.roles.target,
        )

    def _build_column(self, name: str) -> Column:
        if name in self.level_maps:
            return self.level_maps[name].column
        column, accumulator = self.plan[name].column, self.parts[0].accumulators[name]
        if column.kind == "date":
            return center_century(column, accumulator.low, accumulator.high)
        return column

    def _recode(self, name: str, values: Floats, part: ParsedRows) -> Floats:
        level_map = self.level_maps.get(name)
        return level_map.recode(values, part.accumulators[name]) if level_map else values

    def _build_vector(self, setting: str) -> Floats:
        name = self.roles.vectors[setting]
        for part in self.parts:
            check_vector(part, setting, name)
        values = np.concatenate([self._recode(name, p.vectors[name], p) for p in self.parts])
        if setting in ("data.weight", "data.frequency") and not values.any():
            raise InputError(f"Every {setting.removeprefix('data.')} in '{name}' is 0.")
        return values

    def _build_matrix(self, inputs: list[str]) -> Matrix:
        is_final = inputs == self.parts[0].input_names and self.level_maps.keys().isdisjoint(inputs)
        if len(self.parts) == 1 and is_final:
            return self.parts[0].buffer.to_matrix()
        buffer = RowBuffer()
        for part in self.parts:
            positions = {name: j for j, name in enumerate(part.input_names)}
            for block in part.buffer.iter_blocks():
                if inputs != part.input_names:
                    block = block[:, [positions[name] for name in inputs]]
                for j, name in enumerate(inputs):
                    if name in self.level_maps:
                        block[:, j] = self._recode(name, block[:, j], part)
                buffer.append(block)
            del part.buffer
        return buffer.to_matrix()

    def _find_test_rows(self, vectors: dict[str, Floats]) -> Mask | None:
        if len(self.parts) > 1:
            return np.repeat([False, True], list(map(len, self.parts)))
        if not (name := self.roles.vectors.get("data.test_column")):
            return None
        levels, value = self.level_maps[name].column.levels, str(self.settings.test_value)
        matches = [j for j, level in enumerate(levels) if is_same_label(level, value)]
        is_test = np.isin(
            vectors["data.test_column"], levels.index(value) if value in levels else matches
        )
        if is_test.all() or not is_test.any():
            raise InputError(
                f"data.test_value: {'every' if is_test.any() else 'no'} row has '{value}' in "
                f"'{name}'. {format_suggestion(value, levels)}"
            )
        return is_test

    def _encode_target(
        self, y: Floats, is_test: Mask | None, task: str
    ) -> tuple[Floats, tuple[Label, ...]]:
        """Return the target's values and classes, which only the training rows determine."""
        column = self._build_column(self.roles.target)
        training_y = y if is_test is None else y[~is_test]
        is_quantity = task == "auto" and column.kind == "number" and not is_two_valued(training_y)
        if task == "regression" or is_quantity:
            return y, ()
        values = np.unique(training_y)
        is_integral = bool((values == np.floor(values)).all())

        def get_label(value: float) -> Label:
            if column.kind != "number":
                return column.levels[int(value)] if column.levels else bool(value)
            return int(value) if is_integral and value % 1 == 0 else float(value)

        classes = tuple(map(get_label, values))
        check_classes(column.name, classes)
        if len(unseen_rows := np.flatnonzero(~np.isin(y, values))):
            line = np.concatenate([part.lines for part in self.parts])[unseen_rows[0]]
            label = get_label(y[unseen_rows[0]])
            raise InputError(
                f"{self.parts[-1].source.format_location(line)}, column '{column.name}': the test "
                f"rows have the class '{label}', which no training row has. "
                f"{format_suggestion(str(label), map(str, classes))} Correct the labels, or drop "
                "their rows by adding the class to data.missing."
            )
        return np.searchsorted(values, y).astype(float), classes

    def _build_reading(self, name: str) -> ColumnReading:
        if name not in self.plan:
            return ColumnReading(name, "left out", "", detail="as asked")
        entry, column = self.plan[name], self._build_column(name)
        accumulators = [part.accumulators[name] for part in self.parts if name in part.accumulators]
        missing_count = sum(accumulator.missing_count for accumulator in accumulators)
        if entry.exclusion_reason:
            return ColumnReading(
                name, "left out", column.kind, missing_count, entry.exclusion_reason
            )
        level_count = len(column.levels)
        details = (
            f"{level_count:,} level{'s' * (level_count != 1)}" * (column.kind == "category"),
            "ordered" * column.ordered,
            "decimal comma" * (column.decimal == ","),
            f"in {column.unit}" * bool(column.unit),
            "durations in seconds" * bool(column.duration_format),
            column.date_format,
        )
        detail = ", ".join(filter(None, details))
        return ColumnReading(name, entry.role, column.kind, missing_count, detail)

    def _list_notes(self) -> list[str]:
        notes, target = [], self.roles.target
        for part in self.parts:
            notes += part.source.list_notes()
            if count := part.missing_target_count:
                rows = f"{count:,} row{'s' * (count > 1)}"
                notes.append(f"Dropped {rows} of {part.source.name} with no '{target}'.")
        for name, level_map in self.level_maps.items():
            if level_map.joined:
                pairs = [f"'{rare}' as '{common}'" for rare, common in level_map.joined.items()]
                listing = format_first_items(pairs, 3)
                notes.append(f"Read {listing} in '{name}' (data.case_sensitive).")
        if not set(self._build_column(target).levels).isdisjoint(NA_MARKERS):
            notes.append(
                f"Words such as NA are classes of '{target}'; data.missing=[NA] drops their rows."
            )
        return notes + list(filter(None, [self._describe_exclusions()]))

    def _describe_exclusions(self) -> str:
        excluded = [
            f"'{n}' ({e.exclusion_reason})" for n, e in self.plan.items() if e.exclusion_reason
        ]
        listing = format_first_items(excluded, 10)
        return listing and f"Left out {listing}; data.features keeps the columns that it names."
