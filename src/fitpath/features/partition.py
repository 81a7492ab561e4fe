"""The disjoint parts of k-fold validation, over which a sum is made once for all the folds."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Self

import numpy as np

from fitpath.inference.arrays import Floats, Ints
from fitpath.reading.table import Table

CHUNK_COUNT = 4  # of consecutive rows; fixed, so that rounding does not depend on the cores

type Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]


class RowPartition:
    """The validation sets of folds that each train on all the others.

    A fold's sums are those of its parts, added. Subtracting one part from a total would be
    quicker, but an outlier in that part would cancel the rest.
    """

    def __init__(self, table: Table, labels: Ints, part_count: int, map_chunks: Mapper) -> None:
        self._table, self._labels, self._map_chunks = table, labels, map_chunks
        self.part_count = part_count
        self._unions: list[tuple[Ints, list[int]]] = []
        self._sums: dict[str, list[Any]] = {}

    @classmethod
    def from_folds(
        cls, table: Table, rows: Ints, folds: Sequence[tuple[Ints, Ints]], map_chunks: Mapper
    ) -> Self | None:
        """Return the partition of `rows` by the first (train, val) `folds`, if they make one."""
        part_count = int(np.searchsorted(np.cumsum([len(val) for _, val in folds]), len(rows))) + 1
        if not 2 < part_count <= min(len(folds), np.iinfo(np.int8).max):
            return None
        labels = np.full(len(table), -1, np.int8)
        for part, (_, val) in enumerate(folds[:part_count]):
            labels[val] = part
        partition, row_labels = cls(table, labels, part_count, map_chunks), labels[rows]
        partition._unions.append((rows, list(range(part_count))))
        for part, (train, val) in enumerate(folds[:part_count]):
            is_val = row_labels == part
            if not (np.array_equal(rows[is_val], val) and np.array_equal(rows[~is_val], train)):
                return None
            others = [other for other in range(part_count) if other != part]
            partition._unions += [(val, [part]), (train, others)]
        return partition if row_labels.min() >= 0 else None

    def find_parts(self, rows: Ints) -> list[int] | None:
        """Return the parts that make up `rows`, if it is one of the arrays that built this."""
        return next((parts for union, parts in self._unions if union is rows), None)

    def sum_parts[S](
        self,
        name: str,
        parts: list[int],
        summarize: Callable[[Ints, Floats], S],
        merge: Callable[[S, S], S],
    ) -> S:
        """Merge what `summarize` makes of each block (row indices, raw matrix) of `parts`.

        The first call for a `name` reads the table, and keeps every part's sum for later calls.
        """

        def sum_chunk(chunk: int) -> dict[int, S]:
            sums: dict[int, S] = {}
            start, stop = (len(self._table) * edge // CHUNK_COUNT for edge in (chunk, chunk + 1))
            for rows, x in self._table.iter_blocks(np.arange(start, stop, dtype=np.int32)):
                labels = self._labels[rows]
                for part in range(self.part_count):
                    if len(indices := np.flatnonzero(labels == part)):
                        block = summarize(rows[indices], x.take(indices, axis=0))
                        sums[part] = merge(sums[part], block) if part in sums else block
            return sums

        if name not in self._sums:
            chunks = self._map_chunks(sum_chunk, range(CHUNK_COUNT))
            self._sums[name] = [
                reduce(merge, [sums.pop(part) for sums in chunks if part in sums])
                for part in range(self.part_count)
            ]
        total: S = reduce(merge, [self._sums[name][part] for part in parts])
        return total
