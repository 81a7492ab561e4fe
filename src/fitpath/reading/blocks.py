"""The common form of every file format: a source that yields blocks of raw cells."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fitpath.inference.arrays import Floats, Ints, Mask
from fitpath.inference.cells import Cells, cast_numbers, list_texts
from fitpath.settings import TableSettings

MAX_CACHED_BLOCKS = 2  # a small file has one block, and another for its trailing rows


@dataclass
class ReadOptions:
    """The keys of TableSettings that control file reading, for a file to predict from."""

    encoding: str = "auto"
    separator: str = "auto"
    decimal: str = "auto"
    header: str = "auto"
    sheet: str = "auto"
    date_format: str = "auto"
    skip_lines: list[int] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    skip_totals: bool = True


type Options = ReadOptions | TableSettings


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a source."""

    cells: list[Cells]  # one array for each column, unparsed; an empty cell is null
    lines: Ints  # each row's line number, from 1
    progress: float = 1.0  # the fraction of the source that has been read
    _casts: dict[tuple[int, bool], Floats | None] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    def select_rows(self, keep: Mask) -> Block:
        """Return the rows for which `keep` is true."""
        if keep.all():
            return self
        rows = np.flatnonzero(keep)
        return Block([cells.take(rows) for cells in self.cells], self.lines[rows], self.progress)

    def slice_rows(self, start: int, stop: int | None = None) -> Block:
        """Return the rows from index `start` to `stop`, without copying."""
        rows = slice(start, stop)
        return Block([cells[rows] for cells in self.cells], self.lines[rows], self.progress)

    def match_lines(self, lines: Collection[int]) -> Mask:
        """Mark the rows whose line numbers are in `lines`."""
        return np.isin(self.lines, np.fromiter(lines, np.int64))

    def drop_lines(self, lines: Collection[int]) -> Block:
        """Return the rows whose line numbers are not in `lines`."""
        return self.select_rows(~self.match_lines(lines)) if lines else self

    def list_row(self, row: int) -> list[str]:
        """Return the trimmed cells of the row at index `row`."""
        return [list_texts(cells[row : row + 1])[0] for cells in self.cells]

    def cast_column(self, index: int, decimal: str, markers: Sequence[str]) -> Floats | None:
        """Return `cast_numbers` of column `index`, cached because two passes share it."""
        key = index, decimal == ","
        if key not in self._casts:
            self._casts[key] = cast_numbers(self.cells[index], decimal, markers)
        return self._casts[key]

    def is_numeric(self, index: int) -> bool:
        """Return whether `cast_column` has already succeeded for column `index`."""
        return any(self._casts.get((index, comma)) is not None for comma in (False, True))


@dataclass
class Source:
    """A table whose blocks can be read more than once."""

    name: str
    names: list[str]
    read: Callable[[], Iterator[Block]]
    is_typed: bool = False  # whether the format declares the types of its columns
    categorical: Sequence[int] = ()  # the indices of the columns that it declares categorical
    level_orders: Mapping[int, list[str]] = field(default_factory=dict)  # of the ordered ones
    separator: str = ""
    keeps_empty_rows: bool = False  # prediction writes one output row for each
    excluded_lines: list[int] = field(default_factory=list)
    _notes: dict[str, None] = field(default_factory=dict)
    _skipped_lines: dict[str, set[int]] = field(default_factory=dict)
    _cache: list[Block] | None = None

    def iter_blocks(self) -> Iterator[Block]:
        """Yield the non-empty blocks. A small source is read only once."""
        cache: list[Block] = []
        block_count = 0
        for block in self.read() if self._cache is None else self._cache:
            block_count += 1
            cache = [*cache, block] if block_count <= MAX_CACHED_BLOCKS else []
            if len(block := block.drop_lines(self.excluded_lines)):
                yield block
        if block_count <= MAX_CACHED_BLOCKS:
            self._cache = cache

    @property
    def is_sheet(self) -> bool:
        """Whether the source is a sheet of a workbook."""
        return not (self.is_typed or self.separator)

    def add_note(self, sentence: str) -> None:
        """Record `sentence` for the user, once however often the source is read."""
        self._notes[sentence] = None

    def record_skipped(self, lines: Iterable[int], reason: str) -> None:
        """Record for the user that `lines` were skipped for `reason`."""
        self._skipped_lines.setdefault(reason, set()).update(map(int, lines))

    def list_notes(self) -> list[str]:
        """Return the recorded notes, followed by one for each reason to skip lines."""
        return [*self._notes] + [
            f"Skipped {self.format_lines(sorted(lines))}: {reason}."
            for reason, lines in self._skipped_lines.items()
            if lines
        ]

    def format_location(self, line: int) -> str:
        """Return the source's name and the line number `line`, for a message."""
        return f"{self.name}, {'line' if self.separator else 'row'} {line}"

    def format_lines(self, lines: Sequence[int]) -> str:
        """Return the source's name and the first few of `lines`, for a message."""
        return format_first_items([self.format_location(lines[0]), *lines[1:]], 5)

    def locate_cell(self, index: int, cell: str) -> str:
        """Return the location of the first `cell` in column `index`, for a message."""
        location = self.name
        for block in self.iter_blocks():
            if cell in (texts := list_texts(block.cells[index])):
                location = self.format_location(block.lines[texts.index(cell)])
                break
        return f"{location}, column '{self.names[index]}'"


def format_first_items(items: Sequence[object], limit: int) -> str:
    """Join the first `limit` of `items` with commas, and count the remainder."""
    text = ", ".join(map(str, items[:limit]))
    return f"{text} and {len(items) - limit:,} more" if len(items) > limit else text


def format_skip_hint(line: int) -> str:
    """Return the advice for the damaged line `line`."""
    return f"Correct the line, or leave it out with data.skip_lines=[{line}]."
