import json
import tarfile

import pytest


@pytest.fixture
def project(make_bench, request):
    """A bench that holds the module's ARCHIVE, whose database names its original path, /project."""
    bench = make_bench(empty=True)
    with tarfile.open(request.module.ARCHIVE) as archive:
        archive.extractall(bench.directory)
    vars(bench).update(json.loads((bench.directory / "ids.json").read_text()))
    return bench
