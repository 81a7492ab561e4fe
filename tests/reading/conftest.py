import numpy as np
import pytest

from fitpath.reading import buffer, streams, typed_sources
from fitpath.reading.load import load_table, read_for_prediction
from fitpath.settings import TableSettings


@pytest.fixture
def write_file(tmp_path):
    def write_file(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return write_file


@pytest.fixture
def load_content(write_file):
    """Return a function that loads text or bytes as a file whose target is y."""

    def load_content(content, task="auto", key="", grouped=False, target="y", **settings):
        settings = TableSettings(path=write_file(content), target=target, **settings)
        return load_table(settings, task, key, grouped=grouped)

    return load_content


@pytest.fixture
def read_matrix(write_file):
    """Return a function that reads text or bytes as a file to predict from."""

    def read_matrix(content, columns, **arguments):
        blocks = read_for_prediction(write_file(content, "new.csv"), columns, **arguments)
        return np.concatenate([x for _, x in blocks])

    return read_matrix


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a small file take the code path of a large one."""
    monkeypatch.setattr(streams, "BLOCK_BYTES", 500)
    monkeypatch.setattr(typed_sources, "BLOCK_CELLS", 1)
    monkeypatch.setattr(buffer, "BLOCK_CELLS", 700)
    monkeypatch.setattr(buffer, "MAX_MEMORY_BYTES", 1000)
