"""Summaries of whole columns, from which their kinds and formats are inferred.

A profile depends neither on the order of the rows nor on how they are divided into blocks, so
neither does the parsed value of any cell.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

from fitpath.inference.arrays import Floats, Mask
from fitpath.inference.cells import (
    Cells,
    are_iso_dates,
    get_bytes,
    get_offsets,
    is_date,
    is_text,
    list_texts,
    mask_markers,
)
from fitpath.inference.columns import Column
from fitpath.inference.parse import parse_cells
from fitpath.inference.text import MISSING_MARKERS
from fitpath.reading.blocks import MAX_CACHED_BLOCKS, Block, Options, Source
from fitpath.reading.date_formats import fits_pattern
from fitpath.reading.decimal_marks import MarkEvidence
from fitpath.reading.totals import EdgeRows

SAMPLE_SIZE = 1000  # distinct cells
_UNIT_SYMBOLS = "$€£¥₩₹%"


class ColumnProfile:
    """A bounded summary of one column."""

    def __init__(self, markers: tuple[str, ...], date_format: str, is_plain: bool) -> None:
        self.markers, self.date_format = markers, date_format
        self.arrow_type = pa.string()
        self.is_plain = is_plain  # all cells are ordinary numbers, so `counts` is not filled
        self.is_stale = False  # `counts` lacks the cells from before `is_plain` became false
        self.counts: dict[str, int] = {}  # of the distinct cells with the smallest hashes
        self.filled_count = 0  # of all the cells from which `counts` is sampled
        self.symbol_examples: dict[str, str] = {}  # a cell for each currency symbol and for %
        self.marks = MarkEvidence()
        self.values: list[Floats] = []  # only of a column that may be a numeric identifier
        self._max_hash = 2**64 - 1  # of the cells that can still enter `counts`
        self._has_plain_values = self._has_fraction = False

    @property
    def distinct_count(self) -> float:
        """The number of distinct cells: exact below SAMPLE_SIZE, and estimated from there on."""
        if len(self.counts) < SAMPLE_SIZE:
            return len(self.counts)
        estimate = (SAMPLE_SIZE - 1) * 2.0**64 / self._max_hash
        return min(estimate, self.filled_count)

    @property
    def is_text(self) -> bool:
        """Whether the cells are text, as opposed to typed numbers, dates or booleans."""
        return self.arrow_type in (pa.string(), pa.large_string())

    @property
    def has_iso_dates(self) -> bool:
        """Whether the sample consists of ISO 8601 dates, which need no inference in Python."""
        return are_iso_dates(pa.array(self.counts, pa.string()))

    def update_sample(self, block: Block, index: int) -> None:
        """Add column `index` of `block` to the summary of the cells."""
        cells = block.cells[index]
        self.arrow_type = cells.type
        if is_date(cells) or cells.type == pa.bool_():
            return
        if self.is_plain and not self._is_plain_block(block, index):
            self.is_plain, self.is_stale = False, self._has_plain_values
        if not self.is_plain and not self.is_stale:
            self._count_cells(cells)

    def collect_values(self, block: Block, index: int) -> None:
        """Keep the numbers in column `index` of `block`; an unreadable cell is infinite."""
        cells, column = block.cells[index], Column("", missing=self.markers)
        if (values := block.cast_column(index, ".", self.markers)) is not None:
            self.values.append(parse_cells(pa.array(values), column))
        elif np.isfinite(parse_cells(cells.drop_null()[:20], column)).any():
            self.values.append(parse_cells(cells, column))

    def _is_plain_block(self, block: Block, index: int) -> bool:
        """Return whether the cells are numbers that cannot be codes or dates."""
        cells = block.cells[index]
        marks = ",." if self.marks.mark == "," else ".,"
        casts = (block.cast_column(index, mark, self.markers) for mark in marks)
        if (values := next((cast for cast in casts if cast is not None), None)) is None:
            return False
        if "%" in self.date_format and fits_pattern(
            list_texts(cells.drop_null()[:20]), self.date_format
        ):
            return False
        if self._has_fraction:
            return True
        if self.markers:
            values = parse_cells(pa.array(values), Column("", missing=self.markers))
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        self._has_fraction = bool((values > np.floor(values)).any())
        may_be_dates = 19_000_000 < low <= high < 21_000_000
        may_be_codes = high >= 2**53 or (is_text(cells) and _has_leading_zeros(cells))
        is_plain = self._has_fraction or not (may_be_dates or may_be_codes)
        self._has_plain_values |= is_plain and not np.isnan(low)
        return is_plain

    def _count_cells(self, cells: Cells) -> None:
        distinct, counts = cells.value_counts().flatten()
        if is_text(cells) and not pc.utf8_trim_whitespace(distinct).equals(distinct):
            distinct, counts = pc.utf8_trim_whitespace(cells).value_counts().flatten()
        distinct = mask_markers(distinct.cast(pa.string()), (*MISSING_MARKERS, *self.markers))
        distinct, counts = distinct.drop_null(), counts.filter(distinct.is_valid())
        self.filled_count += int(counts.to_numpy().sum())
        data = get_bytes(distinct)
        for symbol in _UNIT_SYMBOLS:
            if symbol not in self.symbol_examples and symbol.encode() in data:
                example = distinct.filter(pc.match_substring(distinct, symbol))[0]
                self.symbol_examples[symbol] = example.as_py()
        texts = distinct.to_numpy(zero_copy_only=False)
        hashes = hash_array(texts, categorize=False)
        chosen = np.flatnonzero(hashes <= self._max_hash)
        chosen = chosen[np.argsort(hashes[chosen])[:SAMPLE_SIZE]]
        previous_size = len(self.counts)
        for cell, count in zip(texts[chosen], counts.to_numpy()[chosen].tolist(), strict=True):
            self.counts[cell] = self.counts.get(cell, 0) + count
        if len(self.counts) > previous_size:
            sample = np.array(list(self.counts), object)
            hashes = hash_array(sample, categorize=False)
            kept = np.argsort(hashes)[:SAMPLE_SIZE]
            self.counts = {cell: self.counts[cell] for cell in sample[kept]}
            if len(kept) == SAMPLE_SIZE:
                self._max_hash = int(hashes[kept[-1]])


def _has_leading_zeros(cells: Cells) -> bool:
    data, offsets = get_bytes(cells), get_offsets(cells)
    if b" " in data and b" 0" in data:  # possibly after padding with spaces
        return True
    first_bytes = np.frombuffer(data + b" ", np.uint8).take(offsets[:-1] - offsets[0])
    return bool(((first_bytes == ord("0")) & (np.diff(offsets) > 1)).any())


class TableProfile:
    """The profiles of the columns of `source`.

    Only the columns in `sampled` get a sample, and only from the rows that `find_training_rows`
    marks. Those in `collected` keep their numbers, and those in `non_plain` are always sampled.
    """

    def __init__(
        self,
        source: Source,
        options: Options,
        markers: tuple[str, ...],
        sampled: Collection[int],
        collected: Collection[int] = (),
        non_plain: Collection[int] = (),
        find_training_rows: Callable[[Block], Mask] | None = None,
    ) -> None:
        self.source, self.options, self.markers = source, options, markers
        self._sampled, self._collected = sampled, collected
        self._find_training_rows = find_training_rows
        self.is_complete = False  # whether every block has been profiled
        self._reset(non_plain)

    def start(self) -> tuple[list[Block], Iterator[Block]]:
        """Profile the first blocks. Return them, and an iterator over the remaining ones."""
        blocks = self.source.iter_blocks()
        head = list(islice(blocks, MAX_CACHED_BLOCKS + 1))
        for block in head:
            self._update(block)
        self.is_complete = len(head) <= MAX_CACHED_BLOCKS
        return head, blocks

    def observe(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Yield the remaining `blocks` of the source, and profile them on the way."""
        for block in blocks:
            self._update(block)
            yield block
        self.is_complete = True

    def complete(self) -> None:
        """Make the profiles cover the whole source, reading it again if necessary."""
        while not self.is_complete or any(profile.is_stale for profile in self.columns):
            self._reset([j for j, profile in enumerate(self.columns) if not profile.is_plain])
            for _ in self.observe(self.source.iter_blocks()):
                pass

    def _reset(self, non_plain: Collection[int]) -> None:
        self.edge_rows = EdgeRows()
        self.columns = [
            ColumnProfile(self.markers, self.options.date_format, index not in non_plain)
            for index in range(len(self.source.names))
        ]

    def _update(self, block: Block) -> None:
        self.edge_rows.update(block)
        for profile, cells in zip(self.columns, block.cells, strict=True):
            profile.marks.update(cells, self.markers)
        for index in self._collected:
            self.columns[index].collect_values(block, index)
        if self._find_training_rows:
            block = block.select_rows(self._find_training_rows(block))
        for index in self._sampled if len(block) else ():
            self.columns[index].update_sample(block, index)
