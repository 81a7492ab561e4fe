"""Which rows train, validate and test. Every set of rows here is in ascending order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fitpath.inference.arrays import Floats, Ints, Mask
from fitpath.inference.errors import InputError
from fitpath.reading.table import Table
from fitpath.settings import ValidationSettings


class Fold(NamedTuple):
    """The indices of the rows that train, and of those that are held out."""

    train: Ints
    val: Ints


def split_test(table: Table, test_size: float, seed: int, scheme: str) -> Fold:
    """Hold out the fraction `test_size`, by the same `scheme` as the folds.

    Rows of weight 0 are in neither.
    """
    rows: Ints = np.arange(len(table), dtype=np.int32)[table.weight > 0]
    if table.test is not None:
        split = _split_by_mask(rows, table.test[rows])
    elif test_size:
        split = _hold_out(table, rows, test_size * len(rows), np.random.default_rng(seed), scheme)
    else:
        split = Fold(rows, rows[:0])
    if not len(split.train):
        raise InputError(
            f"The training set is empty: data.test_size={test_size:g}, and {len(rows)} rows have "
            "a positive weight."
        )
    return split


def make_folds(table: Table, rows: Ints, settings: ValidationSettings) -> list[Fold]:
    """Divide the training `rows` into the folds that `settings` describe."""
    scheme, count = settings.name, settings.folds
    if scheme == "none":
        return []
    rng = np.random.default_rng(settings.seed)
    repeats = range(settings.repeats)
    if scheme == "holdout":
        size = settings.size * len(rows) if settings.size < 1 else settings.size
        if max(1, round(size)) >= len(rows):
            raise InputError(
                f"validation.size={settings.size:g} leaves none of {len(rows)} rows to train on."
            )
        return [_hold_out(table, rows, size, rng, scheme) for _ in repeats]
    if scheme == "time":
        periods = _assign_periods(get_times(table, rows), count)
        splits = (Fold(rows[periods < fold], rows[periods == fold]) for fold in range(1, count + 1))
        return [leave_gap(table, split, settings.gap) for split in splits]
    assign = _assign_groups if _is_grouped(table, scheme) else _assign_rows
    assignments = (assign(table, rows, count, rng) for _ in repeats)
    return [_split_by_mask(rows, labels == fold) for labels in assignments for fold in range(count)]


def leave_gap(table: Table, split: Fold, gap: float) -> Fold:
    """Drop the training rows whose time is within `gap` of the first held-out row's."""
    if not (gap and len(split.val)):
        return split
    train = split.train[get_times(table, split.train) < get_times(table, split.val).min() - gap]
    if not len(train):
        raise InputError(f"validation.gap={gap:g} leaves no earlier rows to train on.")
    return Fold(train, split.val)


def compute_fold_weights(table: Table, row_sets: Sequence[Ints]) -> Floats:
    """Return the mean row weight of each set, by which its score counts in the mean over folds."""
    return np.array([table.sum_weights(rows) / len(rows) for rows in row_sets])


def _split_by_mask(rows: Ints, is_held_out: Mask) -> Fold:
    return Fold(rows[~is_held_out], rows[is_held_out])


def _is_grouped(table: Table, scheme: str) -> bool:
    """Under any scheme but time, a table's key holds groups."""
    return scheme == "group" or table.key is not None


def _check_count(available: int, unit: str, required: int) -> None:
    if available < required:
        raise InputError(
            f"The folds need {required} {unit}, but training has {available}: lower "
            "validation.folds. With a number for model.lam, no folds are needed (validation=none)."
        )


def _shuffle_rows(table: Table, rows: Ints, rng: np.random.Generator) -> Ints:
    """Indices into `rows` in random order, grouped by class if there are classes."""
    order = rng.permutation(len(rows))
    return order[np.argsort(table.y[rows[order]], kind="stable")] if table.classes else order


def _assign_rows(table: Table, rows: Ints, count: int, rng: np.random.Generator) -> Ints:
    _check_count(len(rows), "rows", count)
    round_robin = np.arange(len(rows), dtype=np.int32) % count
    labels = np.empty_like(round_robin)
    # A round robin stratifies the classes; sorted, it is numpy.array_split.
    labels[_shuffle_rows(table, rows, rng)] = round_robin if table.classes else np.sort(round_robin)
    return labels


def _summarize_groups(table: Table, rows: Ints) -> tuple[Ints, Ints, Ints]:
    """Each row's group, each group's size, and the rarest class among each group's rows."""
    if table.key is None:
        raise InputError("validation=group needs a table with the column validation.column.")
    _, groups, sizes = np.unique(table.key[rows], return_inverse=True, return_counts=True)
    classes = np.zeros_like(sizes)
    if table.classes:
        y = table.y[rows].astype(int)
        rarest_first = np.argsort(np.bincount(y)[y], kind="stable")
        classes = y[rarest_first[np.unique(groups[rarest_first], return_index=True)[1]]]
    return groups, sizes, classes


def _assign_groups(table: Table, rows: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Largest first, each group goes to the fold that has the fewest rows of its class so far."""
    groups, sizes, classes = _summarize_groups(table, rows)
    _check_count(len(sizes), "groups", count)
    loads = [[0] * count for _ in range(classes.max() + 1)]
    totals, labels = [0] * count, np.empty_like(sizes)
    # A little noise in the sizes makes repeats differ.
    for group in np.argsort(-sizes * rng.uniform(1, 2, len(sizes))).tolist():
        load = loads[classes[group]]
        labels[group] = fold = min(zip(load, totals, range(count), strict=True))[-1]
        load[fold] += int(sizes[group])
        totals[fold] += int(sizes[group])
    return labels[groups]


def get_times(table: Table, rows: Ints) -> Floats:
    """Return the time of each of `rows`: validation.column, or else the row's index."""
    return rows.astype(float) if table.key is None else table.key[rows]


def _assign_periods(times: Floats, count: int) -> Ints:
    """0 for the first half of the distinct times, then `count` equal periods. Ties stay together.

    A fold with less history, such as half a year, would say little about the final model.
    """
    distinct, ranks = np.unique(times, return_inverse=True)
    _check_count(len(distinct), "different times", count + 1)
    later = max(count, len(distinct) // 2)
    return np.maximum(0, 1 + (ranks - len(distinct) + later) * count // later)


def _interleave_classes(order: Ints, classes: Ints) -> Ints:
    """Reorder so that every prefix is stratified. A class's only member comes last."""
    progress = np.empty(len(order))
    for label in np.unique(classes):
        is_member = classes[order] == label
        progress[is_member] = (
            np.linspace(0.5 / is_member.sum(), 1, is_member.sum()) if is_member.sum() > 1 else 2
        )
    return order[np.argsort(progress, kind="stable")]


def _hold_out(table: Table, rows: Ints, size: float, rng: np.random.Generator, scheme: str) -> Fold:
    """Hold out about `size` rows: the latest, whole groups, a fraction of each class, or any."""
    count = max(1, round(size))
    is_held_out = np.zeros(len(rows), dtype=bool)
    if scheme == "time":
        times = get_times(table, rows)
        is_held_out = times >= np.partition(times, -count)[-count]
    elif _is_grouped(table, scheme):
        groups, sizes, classes = _summarize_groups(table, rows)
        group_order = _interleave_classes(rng.permutation(len(sizes)), classes)
        is_held_out = np.isin(
            groups, group_order[: np.abs(np.cumsum(sizes[group_order]) - count).argmin() + 1]
        )
    else:
        order = _shuffle_rows(table, rows, rng)
        if table.classes:
            # The first row of each class always trains, so that the model knows every class.
            candidates = order[1:][np.diff(table.y[rows[order]]) == 0]
            order = candidates if len(candidates) >= count else order
            order = order[((np.arange(count) + 0.5) * len(order) / count).astype(int)]
        is_held_out[order[-count:]] = True
    return _split_by_mask(rows, is_held_out)
