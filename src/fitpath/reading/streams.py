"""Decompressing a file, and decoding it to chunks of whole UTF-8 lines."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from fitpath.inference.errors import InputError

BLOCK_BYTES = 1 << 22
MAX_LINE_BYTES = 1 << 25
ZIP_SIGNATURE = b"PK\x03\x04"

_SAMPLE_BYTES = 1 << 22
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp949", "cp1252")
_DECOMPRESSORS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
# zipfile raises RuntimeError for an encrypted member and for an unknown compression method.
_ARCHIVE_ERRORS = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


@contextmanager
def open_binary(path: Path) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """Yield the decompressed stream of `path` and its raw stream, which are one if uncompressed."""
    try:
        with ExitStack() as stack:
            raw = stack.enter_context(path.open("rb"))
            yield stack.enter_context(_open_decompressed(raw, path)), raw
    except _ARCHIVE_ERRORS as error:
        raise InputError(f"{path.name} is damaged: {error}.") from None


def _open_decompressed(raw: io.BufferedReader, path: Path) -> Any:
    signature = raw.peek(16)
    for pattern, open_compressed in _DECOMPRESSORS.items():
        if re.match(pattern, signature):
            return open_compressed(raw)
    if signature.startswith(ZIP_SIGNATURE) and zipfile.is_zipfile(path):
        archive = zipfile.ZipFile(raw)
        names = [n for n in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store$", n)]
        if not any(name == "mimetype" or name.startswith("xl/") for name in names):  # a workbook
            if len(names) != 1:
                raise InputError(
                    f"{path.name} is a zip archive of {len(names)} files ({', '.join(names[:5])}). "
                    "Extract the table from it."
                )
            return archive.open(names[0])
    raw.seek(0)
    return raw


class LineReader:
    """Reads a text file as UTF-8 with \\n line ends, in chunks of whole lines or line by line.

    With the `encoding` auto, detection waits for the first chunk that is not ASCII.
    """

    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self.encoding = path, encoding
        self.progress = 0.0  # the fraction of the file that has been read
        self._chunks = self._iter_chunks()
        self._current = io.BytesIO()

    def read_chunk(self) -> bytes:
        """Return about BLOCK_BYTES of whole lines; empty at the end of the file."""
        return self._current.read() or next(self._chunks, b"")

    def read_line(self) -> bytes:
        """Return the next line; empty at the end of the file."""
        if line := self._current.readline():
            return line
        self._current = io.BytesIO(next(self._chunks, b""))
        return self._current.readline()

    def decode(self, data: bytes, first_line: int) -> str:
        """Decode `data`, which starts on line `first_line`, or raise InputError."""
        try:
            if (offset := data.find(b"\0")) < 0:
                return data.decode()
        except UnicodeDecodeError as error:
            offset = error.start
        line = first_line + data.count(b"\n", 0, offset)
        raise InputError(
            f"{self.path.name}, line {line} has bytes that are not text in the encoding used. If "
            "the file is text, name its encoding, as in data.encoding=cp949, cp1252 or utf-16-le."
        )

    def _iter_chunks(self) -> Iterator[bytes]:
        remainder = b""
        for data, is_last in self._iter_utf8():
            # A final \r may be the first half of \r\n.
            end = len(data) if is_last else 1 + data.rfind(b"\n") or 1 + data.rfind(b"\r", 0, -1)
            if end or is_last:
                chunk, remainder = b"".join((remainder, memoryview(data)[:end])), data[end:]
            else:
                chunk, remainder = b"", remainder + data
            if len(remainder) > MAX_LINE_BYTES:
                raise InputError(
                    f"{self.path.name} is not a table: it has a line of over "
                    f"{MAX_LINE_BYTES >> 20} MB."
                )
            if b"\r" in chunk:
                chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            if chunk:
                yield chunk

    def _iter_utf8(self) -> Iterator[tuple[bytes, bool]]:
        decoder, is_first, is_last = None, True, False
        with open_binary(self.path) as (stream, raw):
            while not is_last:
                data = stream.read(BLOCK_BYTES)
                is_last = len(data) < BLOCK_BYTES
                if self.encoding == "auto" and (b"\0" in data or not data.isascii()):
                    data += stream.read(max(0, _SAMPLE_BYTES - len(data)))
                    self.encoding = _detect_encoding(data)
                if not self.is_utf8:
                    decoder = decoder or codecs.getincrementaldecoder(self.encoding)(
                        "surrogateescape"  # `decode` reports the line of an invalid byte
                    )
                    try:
                        data = decoder.decode(data, is_last).encode(errors="surrogatepass")
                    except UnicodeError:
                        message = f"{self.path.name} is not {self.encoding} text."
                        raise InputError(f"{message} Set data.encoding.") from None
                self.progress = 1.0 if is_last else raw.tell() / self.path.stat().st_size
                yield data.removeprefix(codecs.BOM_UTF8) if is_first else data, is_last
                is_first = False

    @property
    def is_utf8(self) -> bool:
        """Whether the text so far is UTF-8 or ASCII."""
        return self.encoding == "auto" or codecs.lookup(self.encoding).name.startswith("utf-8")


def _detect_encoding(sample: bytes) -> str:
    import chardet

    detected = chardet.detect(
        sample, max_bytes=len(sample), include_encodings=_ENCODINGS, compat_names=False
    )
    return detected["encoding"] or "utf-8"
