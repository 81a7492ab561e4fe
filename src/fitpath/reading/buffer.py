"""A row buffer that spills from memory to a temporary file."""

import tempfile
import threading
import weakref
from collections.abc import Iterator
from typing import IO

import numpy as np

from fitpath.inference.arrays import Floats
from fitpath.inference.errors import InputError
from fitpath.reading.table import BLOCK_CELLS, Matrix

MAX_MEMORY_BYTES = 1 << 27


class FileMatrix:
    """A Matrix in a temporary file. It avoids mmap, whose pages would count as resident memory."""

    def __init__(self, column_count: int) -> None:
        self.column_count, self.row_count = column_count, 0
        self._file: IO[bytes] = tempfile.TemporaryFile(prefix="fitpath-")  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def append(self, block: Floats) -> None:
        """Append `block`, of shape (rows, column_count)."""
        try:
            self._file.write(np.ascontiguousarray(block).data)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"Cannot buffer the table in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a directory with 8 free bytes for each cell."
            ) from None
        self.row_count += len(block)

    def __getitem__(self, rows: slice, /) -> Floats:
        start, stop, step = rows.indices(self.row_count)
        block = np.empty((max(0, stop - start), self.column_count))
        with self._lock:
            self._file.seek(start * self.column_count * block.itemsize)
            self._file.readinto(block)  # type: ignore[attr-defined]
        return block[::step]


class RowBuffer:
    """Collects blocks of rows, in memory up to MAX_MEMORY_BYTES and on disk beyond that."""

    def __init__(self) -> None:
        self._blocks: list[Floats] = []
        self._file: FileMatrix | None = None

    def append(self, block: Floats) -> None:
        """Append `block`, of shape (rows, columns)."""
        self._blocks.append(block)
        if self._file is None and sum(held.nbytes for held in self._blocks) > MAX_MEMORY_BYTES:
            self._file = FileMatrix(block.shape[1])
        while self._file is not None and self._blocks:
            self._file.append(self._blocks.pop(0))

    def iter_blocks(self) -> Iterator[Floats]:
        """Yield all rows in order, in blocks of bounded size."""
        if self._file is not None:
            size = max(1, BLOCK_CELLS // self._file.column_count)
            for start in range(0, self._file.row_count, size):
                yield self._file[start : start + size]
        yield from self._blocks

    def to_matrix(self) -> Matrix:
        """Return all rows as one C-contiguous array, or as a FileMatrix if they were spilled."""
        if self._file is not None:
            return self._file
        blocks = self._blocks
        return np.ascontiguousarray(np.concatenate(blocks) if len(blocks) > 1 else blocks[0])
