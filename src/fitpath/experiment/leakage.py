"""Detecting leakage: related rows, and a column that reveals the target."""

import re
from collections.abc import Iterator

import numpy as np

from fitpath.features.sampling import subsample_rows
from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.columns import Column
from fitpath.reading.table import Table

MAX_SEARCHED_CELLS = 20_000_000  # up to which a table is searched for copies of rows
MIN_GROUPS = 20  # fewer cannot fill the folds and the test split
MIN_COPIED_FRACTION = 0.02
MAX_CHANCE_RATIO = 0.1  # of what chance gives to what is observed, or the reverse for errors
MAX_LEAK_ROWS, MIN_LEAK_ROWS, MIN_CHANCE_ERRORS = 5000, 30, 8
MAX_LEAK_RATIO = 0.02  # of a single column's prediction error to that of chance
_ENTITY = re.compile(r"(?i)(patient|subject|participant|person|customer|client|user|account)s?")
_CODE = re.compile(r"[A-Za-z]{1,12}[-_ ]?\d{2,}")


def find_identifier_groups(table: Table) -> tuple[int, Floats] | None:
    """Return the index and values of a repeated identifier within which the target is constant."""
    for index, column in enumerate(table.columns):
        if _is_identifier(column) and len(table.columns) > 1:
            values = np.concatenate(
                [x[:, index] for _, x in table.iter_blocks(np.arange(len(table)))]
            )
            order = np.argsort(values, kind="stable")
            is_repeat = np.diff(values[order]) == 0
            y, is_missing = table.y[order], np.isnan(values)
            if len(values) - is_repeat.sum() < MIN_GROUPS or is_repeat.sum() < MIN_GROUPS:
                continue
            frequencies = np.unique(y, return_counts=True)[1] / len(y)
            mismatch_rate = (np.diff(y) != 0)[is_repeat].mean()
            if mismatch_rate < MAX_CHANCE_RATIO * (1 - frequencies @ frequencies):
                # A row without an identifier is a group of its own.
                codes = np.unique(values, return_inverse=True)[1].astype(float)
                return index, np.where(is_missing, -1.0 - np.arange(len(values)), codes)
    return None


def _is_identifier(column: Column) -> bool:
    # The reader imports pandas and Arrow, which built-in data sets do not need.
    from fitpath.reading.identifiers import is_identifier_name

    if column.kind not in ("category", "number") or column.ordered:
        return False
    is_coded = bool(column.levels) and all(map(_CODE.fullmatch, column.levels))
    return is_coded or is_identifier_name(column.name) or bool(_ENTITY.fullmatch(column.name))


def find_copy_groups(table: Table) -> Floats | None:
    """Return a code for each distinct row of inputs, if rows were copied more than by chance."""
    if len(table) * len(table.columns) > MAX_SEARCHED_CELLS:
        return None
    rows = np.arange(len(table))
    hashes = np.concatenate([_hash_rows(x) for _, x in table.iter_blocks(rows)])
    distinct, codes = np.unique(hashes, return_inverse=True)
    repeat_count = len(table) - len(distinct)
    if repeat_count < MIN_COPIED_FRACTION * len(table) or len(distinct) < MIN_GROUPS:
        return None
    # Chance repeats often differ in their targets, and survive shuffling each column independently.
    conflict_count = _count_distinct_pairs(hashes, table.y) - len(distinct)
    shuffled = np.random.default_rng(0).permuted(table.take_rows(rows), axis=0)
    chance_count = len(table) - len(np.unique(_hash_rows(shuffled)))
    is_copied = max(conflict_count, chance_count) <= MAX_CHANCE_RATIO * repeat_count
    return codes.astype(float) if is_copied else None


def is_cross_tabulation(table: Table) -> bool:
    """Whether the weights look like counts of the combinations of inputs and target."""
    weight = table.weight
    if (
        len(table) * len(table.columns) > MAX_SEARCHED_CELLS
        or not table.has_integer_weights
        or weight.max() < 2
    ):
        return False
    hashes = _hash_rows(table.take_rows(np.arange(len(table))))
    counts = np.unique(hashes, return_counts=True)[1]
    has_distinct_cells = _count_distinct_pairs(hashes, table.y) == len(table)
    has_few_targets = len(np.unique(table.y)) <= counts.max()
    return bool(
        has_distinct_cells and has_few_targets and counts[counts > 1].sum() > len(table) / 2
    )


def _count_distinct_pairs(hashes: Ints, y: Floats) -> int:
    return len(np.unique(hashes ^ _hash_rows(y[:, None]) * 3))


def _hash_rows(x: Floats) -> Ints:
    factors = np.random.default_rng(0).integers(2**63, size=x.shape[1], dtype=np.uint64) | 1
    bits = np.ascontiguousarray(x).view(np.uint64)
    return np.asarray((bits ^ bits >> 32) @ factors)  # whole numbers differ in high bits only


def iter_leak_warnings(table: Table, rows: Ints) -> Iterator[str]:
    """Yield a sentence if some columns each predict the target of `rows` almost perfectly.

    Each row is predicted by its neighbor in that column's order, with missing values last.
    """
    rows = np.random.default_rng(0).permutation(subsample_rows(rows, MAX_LEAK_ROWS))
    if len(table.columns) < 2 or len(rows) < MIN_LEAK_ROWS:
        return
    x = table.take_rows(np.sort(rows))[np.argsort(np.argsort(rows))]  # shuffled, to break ties
    _, codes, counts = np.unique(table.y[rows], return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[codes]

    def compute_error(order: Ints) -> float:
        steps = np.diff(ranks[order])
        if table.classes:  # even a perfect order changes class between its runs
            return float(np.count_nonzero(steps) - len(counts) + 1)
        return float(steps @ steps)

    chance_error = compute_error(np.arange(len(rows)))
    if chance_error < MIN_CHANCE_ERRORS:
        return
    errors = np.array([compute_error(np.argsort(values, kind="stable")) for values in x.T])
    if (is_leak := errors <= MAX_LEAK_RATIO * chance_error).any():
        yield (
            f"{table.format_column_names(is_leak)} alone predicts '{table.target}' almost "
            "perfectly, by its values or by which are missing. If it is not known at the time of a "
            "prediction, every score below is too good: leave it out with data.drop."
        )
