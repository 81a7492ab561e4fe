"""Seeded subsamples of rows, for work that need not read them all."""

import numpy as np

from fitpath.inference.arrays import Floats, Ints


def subsample_rows(rows: Ints, max_count: int) -> Ints:
    """Draw one of `rows` from each of `max_count` equal runs, unless there are no more than that.

    A constant stride could alias with the period of a sorted panel.
    """
    if len(rows) <= max_count:
        return rows
    edges = np.arange(max_count + 1) * len(rows) // max_count
    return rows[np.random.default_rng(0).integers(edges[:-1], edges[1:])]


def subsample_stratified(rows: Ints, y: Floats, max_count: int) -> Ints:
    """Draw ascending rows whose targets `y[rows]` are distributed as those of all `rows` are."""
    if len(rows) <= max_count:
        return rows
    rows = subsample_rows(rows, 100 * max_count)  # bounds the time of the sort
    return np.sort(subsample_rows(rows[np.argsort(y[rows], kind="stable")], max_count))
