"""A content hash of a table, which identifies finished jobs. It imports no heavy library."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from fitpath.inference.errors import InputError
from fitpath.reading.location import list_parquet_files, open_local_file
from fitpath.settings import TableSettings


def compute_fingerprint(settings: TableSettings) -> str:
    """Return the `Table.digest` for `settings` without parsing the table."""
    with open_origins(settings) as origins:
        return compute_digest(origins)


@contextmanager
def open_origins(settings: TableSettings) -> Iterator[list[Any]]:
    """Yield the table's path or data frame, followed by the test file's path if there is one."""
    with ExitStack() as stack:
        frames = [] if settings.source is None else [_read_source(settings.source)]
        paths = [settings.test_path] if frames else [settings.path, settings.test_path]
        yield frames + [stack.enter_context(open_local_file(str(path))) for path in paths if path]


def compute_digest(origins: Iterable[Any]) -> str:
    """Return 16 hexadecimal digits that hash the contents of the paths and frames `origins`."""
    hasher = hashlib.sha256()
    for origin in origins:
        if isinstance(origin, Path):
            for path in list_parquet_files(origin) if origin.is_dir() else [origin]:
                if path is not origin:  # its path contains the values of the partition keys
                    hasher.update(path.relative_to(origin).as_posix().encode())
                with path.open("rb") as file:
                    hasher.update(hashlib.file_digest(file, "sha256").digest())
        else:
            from pandas.util import hash_pandas_object

            for name, cells in origin.items():
                hashable = cells.map(repr) if cells.dtype == object else cells
                hasher.update(f"{name!r}{cells.dtype}".encode())
                if getattr(cells.dtype, "ordered", False):
                    hasher.update(repr(cells.cat.categories.tolist()).encode())
                hasher.update(hash_pandas_object(hashable, index=False).to_numpy().tobytes())
    return hasher.hexdigest()[:16]


def _read_source(factory: Any) -> Any:
    import pandas as pd

    from fitpath.inference.cells import convert_to_pandas

    frame = convert_to_pandas(factory().read())
    if not isinstance(frame, pd.DataFrame):
        type_name = type(frame).__name__
        raise InputError(f"The read() of data.source must return a data frame, not a {type_name}.")
    # A named index counts as a column, as it does in Parquet.
    index_names = [name for name in frame.index.names if name is not None and name not in frame]
    return frame.reset_index(index_names) if index_names else frame
