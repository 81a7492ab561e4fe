"""Digests of the code and the libraries that determine a job's results."""

import inspect
import json
import platform
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib import metadata
from pathlib import Path
from typing import Any

import fitpath

# Those that read or fit a table. An upgrade of MLflow or Matplotlib changes no score.
NUMERICAL_LIBRARIES = (
    *("chardet", "clevercsv", "pandas", "pyarrow", "python-calamine"),
    *("lightgbm", "llvmlite", "numba", "numpy", "scikit-learn", "scipy", "torch"),
)


def compute_digest(value: object) -> str:
    """16 hexadecimal digits that identify a JSON-serializable `value`."""
    # Integers are read as floats, where that is exact, so that lam=1 and lam=1.0 are one job.
    canonical = json.loads(json.dumps(value), parse_int=lambda n: float(n) if len(n) < 16 else n)
    return sha256(json.dumps(canonical, sort_keys=True).encode()).hexdigest()[:16]


def compute_code_digest(classes: Iterable[Callable[..., Any]]) -> str:
    """The digest of fitpath's source, and of the files that define `classes`."""
    file_digests = []
    for target in classes:
        with suppress(TypeError, OSError):  # a class without a source file
            file_digests.append(_compute_file_digest(Path(inspect.getfile(target))))
    return compute_digest([_compute_package_digest(), *file_digests])


def compute_library_digest(classes: Iterable[Callable[..., Any]]) -> str:
    """The digest of the versions of Python, NUMERICAL_LIBRARIES and the packages of `classes`."""
    packages = (sys.modules.get(target.__module__.partition(".")[0]) for target in classes)
    versions = [str(getattr(package, "__version__", "")) for package in packages]
    return compute_digest([_get_library_versions(), *versions])


@cache
def _get_library_versions() -> dict[str, str]:
    versions = {"python": ".".join(platform.python_version_tuple()[:2])}
    for name in NUMERICAL_LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


@cache
def _compute_package_digest() -> str:
    files = sorted(Path(fitpath.__file__).parent.rglob("*.py"))
    return compute_digest([_compute_file_digest(file) for file in files])


def _compute_file_digest(file: Path) -> str:
    return sha256(file.read_bytes()).hexdigest()
