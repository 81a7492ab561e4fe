"""Reports a full or read-only directory by its path, and writes files atomically."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from tempfile import TemporaryFile, gettempdir

from fitpath.inference.errors import InputError

_PROBE_BYTES = 2 << 20  # about the size of a new database and one small run


@contextmanager
def report_write_errors(path: Path, description: str) -> Iterator[None]:
    """Converts an OSError to an InputError that names `path`, its `description` and the cause."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"Cannot write to {description} {path}: {cause}.") from None


def report_temporary_write_errors() -> AbstractContextManager[None]:
    """`report_write_errors` for files in the temporary directory."""
    return report_write_errors(Path(gettempdir()), "the temporary directory (TMPDIR)")


def check_writable(directory: Path, description: str) -> None:
    """Raises InputError unless files can be created in `directory`, which need not exist yet."""
    with report_write_errors(directory, description):
        absolute = directory.absolute()
        _write_probe(next(path for path in (absolute, *absolute.parents) if path.exists()))


def check_temporary_directory() -> None:
    """Raises InputError if the temporary directory is full."""
    with report_temporary_write_errors():
        _write_probe(Path(gettempdir()))


def write_atomically(path: Path, text: str) -> None:
    """Writes `text` so that a reader, or a full disk, never finds part of it at `path`."""
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        temporary_path.write_text(text, encoding="utf-8")
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _write_probe(directory: Path) -> None:
    with TemporaryFile(dir=directory) as file:
        file.write(bytes(_PROBE_BYTES))
