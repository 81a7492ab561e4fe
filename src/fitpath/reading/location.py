"""Resolving a path or a URL to a local file, and redacting credentials from URLs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote, urlsplit

from fitpath.inference.errors import InputError, format_suggestion
from fitpath.inference.text import compute_natural_key

# A password may contain a slash, but digits before one are a port.
_USER_INFO = re.compile(r"(?<=://)(?:[^/\s:]+:(?!\d+/)\S*|[^/\s]*)@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\"]*")


def remove_credentials(text: str) -> str:
    """Remove the user information and the query, which may be a token, from URIs in `text`."""
    return _QUERY.sub(r"\1", _USER_INFO.sub("", text))


def is_url(path: str) -> bool:
    """Return whether `path` is an HTTP or HTTPS URL."""
    return path.lower().startswith(("http://", "https://"))


def redact_location(path: str) -> str:
    """Return `path` in the form that is safe to log: absolute, or a URL without credentials."""
    if not is_url(path):
        return str(Path(path).expanduser().absolute())
    return remove_credentials(path.replace(" ", "%20")).partition("#")[0]


def get_file_name(path: str) -> str:
    """Return the last component of the path or URL `path`."""
    return Path(unquote(urlsplit(redact_location(path)).path) if is_url(path) else path).name


@contextmanager
def open_local_file(path: str) -> Iterator[Path]:
    """Yield a readable local path for `path`. A URL is downloaded to a temporary directory."""
    if is_url(path):
        with TemporaryDirectory(prefix="fitpath-") as directory:
            yield _download_file(path, Path(directory, get_file_name(path).strip(".") or "table"))
        return
    file = Path(path).expanduser()
    if file.is_dir():
        list_parquet_files(file)
        yield file
        return
    if not file.is_file():
        sibling_names = [other.name for other in file.parent.glob("*") if other.is_file()]
        hint = format_suggestion(file.name, sibling_names) if sibling_names else ""
        hint = hint if hint.startswith("Did") else ""
        raise InputError(f"There is no file '{file.absolute()}'. {hint}".strip())
    try:
        file.open("rb").close()
    except OSError as error:
        raise InputError(f"Cannot open '{path}': {error.strerror}.") from None
    yield file


def list_parquet_files(directory: Path) -> list[Path]:
    """Return the Parquet files of the partitioned table `directory`, in natural order."""
    files = [
        file
        for file in directory.rglob("*.parquet")
        if file.is_file()
        and not any(part.startswith(("_", ".")) for part in file.relative_to(directory).parts)
    ]
    if not files:
        raise InputError(
            f"'{directory}' is a directory without Parquet files. Name one file in it."
        )
    return sorted(files, key=lambda file: compute_natural_key(str(file)))


def _download_file(url: str, file: Path) -> Path:
    import requests

    try:
        with requests.get(url, stream=True, timeout=(8, 60)) as response, file.open("wb") as copy:
            if not response.ok:
                raise InputError(
                    f"Cannot download {redact_location(url)}: HTTP {response.status_code}."
                )
            copy.writelines(response.iter_content(1 << 20))
    except requests.RequestException as error:  # its message would include the credentials
        raise InputError(
            f"Cannot download {redact_location(url)}: {type(error).__name__}."
        ) from None
    return file
