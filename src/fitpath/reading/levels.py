"""From the spellings in a categorical column to its levels."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitpath.inference import text
from fitpath.inference.arrays import Floats
from fitpath.inference.columns import UNSEEN, Column
from fitpath.inference.errors import InputError
from fitpath.inference.parse import build_level_finder
from fitpath.reading.accumulator import ColumnAccumulator

_MAX_RARE_FRACTION = 0.05  # of the rows with the most common spelling
CASE_ADVICE = "Set data.case_sensitive=false to join them, or true to keep them apart."


@dataclass(frozen=True)
class LevelMap:
    """A column with its final levels, and the level of each spelling."""

    column: Column
    level_by_spelling: dict[str, str]
    joined: dict[str, str]  # the spellings that were joined to a more common one

    def recode(self, codes: Floats, accumulator: ColumnAccumulator) -> Floats:
        """Convert the `codes` that `accumulator` assigned to indices into the levels."""
        indices = {level: index for index, level in enumerate(self.column.levels)}
        lookup = [indices[self.level_by_spelling[spelling]] for spelling in accumulator.level_codes]
        positions = np.where(np.isnan(codes), len(lookup), codes).astype(np.intp)
        return np.array([*lookup, np.nan], dtype=float).take(positions)


def build_level_map(
    training: ColumnAccumulator,
    is_typed: bool,
    case_sensitive: Any = True,
    order: Sequence[object] | str | None = None,
    test_spellings: Iterable[str] = (),
    case_advice: str = CASE_ADVICE,
    is_target: bool = False,
) -> LevelMap:
    """Resolve the spellings that `training` has counted, and `test_spellings`, to levels.

    `case_sensitive` is auto, True or False. `order` is an ordinal column's list of levels, or
    "sorted". `is_typed` says that the source tells a missing value from the text NA.
    """
    column, counts = training.column, training.count_levels()
    ignore_case = case_sensitive is not True
    level_by_spelling = {spelling: text.normalize_level(spelling) for spelling in counts}
    if len(set(level_by_spelling.values())) < len(counts):  # both 345 and 345.0
        level_by_spelling = {spelling: spelling for spelling in counts}
    joined: dict[str, str] = {}
    if order is None or isinstance(order, str):
        if ignore_case:
            joined = _join_spellings(column.name, counts, case_sensitive == "auto", case_advice)
        level_by_spelling |= {rare: level_by_spelling[common] for rare, common in joined.items()}
        levels = tuple(dict.fromkeys(level_by_spelling.values()))
        unresolved = [spelling for spelling in test_spellings if spelling not in counts]
    else:
        levels = tuple(text.normalize_text(str(level).strip()) for level in order)
        unresolved = [*counts, *test_spellings]

    find_level = build_level_finder(levels, ignore_case)
    for spelling in unresolved:
        index = find_level(spelling)
        # For a test row's class, only the training rows could show a final period to be a typo.
        if index != UNSEEN and not (is_target and spelling[-1] == "." != levels[int(index)][-1]):
            level_by_spelling[spelling] = levels[int(index)]
        elif order is None or isinstance(order, str):
            level_by_spelling[spelling] = text.normalize_level(spelling)
        else:
            raise InputError(
                f"The order of '{column.name}' lacks the level '{spelling}'. List every level in "
                "data.ordinal, or add this one to data.missing if it means missing."
            )
    if order is None or isinstance(order, str):
        levels = _sort_levels(set(level_by_spelling.values()), is_natural=order is not None)

    # pandas reads a text file's NA as NaN, so a frame's NaN is that level unless empty cells
    # outnumber it.
    na_count = sum(counts.get(marker, 0) for marker in text.NA_MARKERS)
    column = replace(
        column,
        levels=levels,
        ordered=order is not None,
        ignore_case=ignore_case,
        nan_is_missing=na_count > 0 and (is_typed or training.missing_count > na_count),
    )
    return LevelMap(column, level_by_spelling, joined)


def _join_spellings(
    name: str, counts: Mapping[str, int], only_rare: bool, advice: str
) -> dict[str, str]:
    """Map each spelling to the most common one that has the same `text.fold_spelling`."""
    common_by_key: dict[str, str] = {}
    joined = {}
    for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
        common = common_by_key.setdefault(text.fold_spelling(spelling), spelling)
        if common == spelling:
            continue
        count, common_count = counts[spelling], counts[common]
        is_rare = count <= _MAX_RARE_FRACTION * common_count or (count == 1 and common_count >= 3)
        if only_rare and not is_rare:
            raise InputError(
                f"Column '{name}' has both '{common}' and '{spelling}', in {common_count:,} and "
                f"{count:,} rows. {advice}"
            )
        joined[spelling] = common
    return joined


def _sort_levels(levels: set[str], is_natural: bool) -> tuple[str, ...]:
    if all(math.isfinite(text.parse_number(level)) for level in levels):
        return tuple(sorted(levels, key=lambda level: (text.parse_number(level), level)))
    return tuple(sorted(sorted(levels), key=text.compute_natural_key if is_natural else str))
