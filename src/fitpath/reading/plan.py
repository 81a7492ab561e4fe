"""Deciding how each column of a source is parsed, and which columns are left out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitpath.inference.arrays import Mask
from fitpath.inference.cells import are_iso_dates, is_text, map_distinct
from fitpath.inference.columns import Column
from fitpath.inference.errors import InputError
from fitpath.inference.parse import find_columns
from fitpath.inference.text import MISSING_MARKERS, ZERO_PADDED
from fitpath.reading.blocks import Block, Options, Source
from fitpath.reading.classes import build_text_target_error, is_same_label
from fitpath.reading.decimal_marks import has_marks
from fitpath.reading.identifiers import find_exclusion_reason, is_generated_name, is_identifier_name
from fitpath.reading.infer import check_declared_category, check_units, infer_columns
from fitpath.reading.profiles import TableProfile
from fitpath.reading.roles import Roles
from fitpath.settings import TableSettings

_NUMERIC_ROLES = ("weight", "frequency", "exposure")


@dataclass(frozen=True)
class ColumnPlan:
    """How one column of a source is read."""

    index: int
    column: Column  # without levels
    role: str
    exclusion_reason: str = ""

    @property
    def is_model_input(self) -> bool:
        """Whether the column belongs in `Table.x`."""
        return self.role in ("input", "exposure") and not self.exclusion_reason


type Plan = dict[str, ColumnPlan]  # by the column's name in the training source


def create_profile(source: Source, settings: TableSettings, roles: Roles) -> TableProfile:
    """Return an empty profile of the training `source`, which samples no test row."""
    indices = {name: index for index, name in enumerate(source.names) if name in roles.by_name}
    flag = roles.vectors.get("data.test_column")

    def find_training_rows(block: Block) -> Mask:
        cells, test_value = block.cells[indices[flag or ""]], str(settings.test_value)
        return np.asarray(map_distinct(cells, lambda c: is_same_label(c, test_value), (), ()) != 1)

    fixed = {*roles.categorical, *roles.ordinal, flag}
    return TableProfile(
        source,
        settings,
        markers=tuple(str(marker).strip() for marker in settings.missing),
        sampled=[index for name, index in indices.items() if name not in fixed],
        collected=[j for n, j in indices.items() if is_identifier_name(n) or is_generated_name(n)],
        find_training_rows=find_training_rows if flag else None,
    )


def plan_training(
    profile: TableProfile, settings: TableSettings, roles: Roles, task: str, is_grouped: bool
) -> Plan:
    """Plan the training source. `is_grouped` says that validation.column holds groups."""
    names, key = profile.source.names, roles.vectors.get("validation.column")
    indices = {name: index for index, name in enumerate(names) if name in roles.by_name}
    target = indices[roles.target]
    categorical = {*roles.categorical, *roles.ordinal, roles.vectors.get("data.test_column")}
    declarable_roles = ("input",) if task == "regression" else ("input", "target")
    for index in profile.source.categorical:
        name = names[index]
        if roles.by_name.get(name) in declarable_roles and name not in (key, *categorical):
            advice = "If it means missing, convert the column to numbers; otherwise name the column"
            check_declared_category(profile, index, f"{advice} in data.categorical.")
            categorical.add(name)

    fixed = {
        j for n, j in indices.items() if n in categorical or roles.by_name[n] in _NUMERIC_ROLES
    }
    if task == "regression" and any(map(ZERO_PADDED.fullmatch, profile.columns[target].counts)):
        fixed.add(target)  # quantities, not codes
    initial = {
        index: Column(
            name, "category" if name in categorical else "number", missing=profile.markers
        )
        for name, index in indices.items()
    }
    regressed = None if task == "classification" else target
    columns = infer_columns(profile, initial, fixed, regressed, settings.time_format)
    columns[target] = _adapt_target(columns[target], profile, target, task)

    plan = {}
    for name, index in indices.items():
        column, role, reason = columns[index], roles.by_name[name], ""
        is_split_only = is_grouped or column.kind == "category"
        if name == key and role == "input" and name not in roles.features and is_split_only:
            role = "split"
        if role == "input" and name != key and name not in roles.features | categorical:
            reason = find_exclusion_reason(column, profile.columns[index])
        if column.kind == "number" and not reason:
            check_units(profile, index)
        plan[name] = ColumnPlan(index, column, role, reason)
    if not any(entry.is_model_input for entry in plan.values()):  # then a number is kept after all
        for name, entry in plan.items():
            if entry.column.kind == "number":
                plan[name] = replace(entry, exclusion_reason="")
    return plan


def _adapt_target(column: Column, profile: TableProfile, index: int, task: str) -> Column:
    summary = profile.columns[index]
    is_quantity = task == "regression" or (task == "auto" and column.kind == "number")
    if profile.source.is_typed and summary.is_text and not is_quantity:  # classes keep their text
        markers = MISSING_MARKERS if column.kind == "boolean" else ()
        return Column(column.name, "category", missing=(*column.missing, *markers))
    if column.kind == "date":
        raise InputError(
            f"The target '{column.name}' contains dates. Predict a number of days, or name it in "
            "data.categorical to classify."
        )
    # Yes and No remain text; only true and false become booleans.
    cells = {cell.lower() for cell in summary.counts}
    if column.kind == "boolean" and cells and cells.isdisjoint(("true", "false")):
        column = replace(column, kind="category", missing=(*column.missing, *MISSING_MARKERS))
    if column.kind == "category" and task == "regression":
        raise build_text_target_error(column.name, min(summary.counts, default="a label"))
    return column


class FormatResolver:
    """Finds the trained `columns` in another `source`, whose numbers and dates may differ."""

    def __init__(self, source: Source, columns: Sequence[Column], options: Options) -> None:
        try:
            indices = find_columns(source.names, columns)
        except InputError as error:
            raise InputError(f"{source.name}: {error}") from None
        self._columns = dict(zip(indices, columns, strict=True))
        dates = [index for index, column in self._columns.items() if column.kind == "date"]
        markers = {marker for c in columns if c.kind != "category" for marker in c.missing}
        self.profile = TableProfile(source, options, tuple(markers), dates, non_plain=dates)

    def needs_whole_source(self, block: Block) -> bool:
        """Return whether cells that have not been profiled could change how `block` is parsed."""
        for index, column in self._columns.items() if not self.profile.is_complete else ():
            cells = block.cells[index]
            is_undecided = column.kind == "number" and not self.profile.columns[index].marks.mark
            if is_undecided and has_marks(cells):
                return True
            if column.kind == "date" and is_text(cells) and not are_iso_dates(cells):
                return True
        return False

    def resolve(self) -> dict[int, Column]:
        """Return the columns by their index in the source, with the formats profiled so far."""
        return infer_columns(self.profile, self._columns, fixed=self._columns)
