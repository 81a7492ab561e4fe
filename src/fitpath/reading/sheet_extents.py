"""Finding the xlsx sheets that are too sparse to load, as calamine allocates their bounding box."""

import io
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from xml.etree import ElementTree

_MIN_AREA = 1 << 20  # cells; a smaller bounding box is cheap however sparse it is
_MAX_AREA_PER_FILLED_CELL = 100
_CHUNK_BYTES = 1 << 22
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,7})"[^>]*(?<!/)>(?!</)')


def find_sparse_sheets(content: bytes, names: Collection[str]) -> dict[str, str]:
    """Return a message, by name, for each too sparse sheet among `names` of the workbook."""
    problems = {}
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for name, member in _iter_sheet_members(archive):
                if name in names and (corner := _find_distant_corner(archive, member)):
                    problems[name] = (
                        f"The sheet '{name}' is not read: it extends to {corner}, but is almost "
                        "empty. Delete the stray cells."
                    )
    except zipfile.BadZipFile, zlib.error, ElementTree.ParseError, KeyError, RuntimeError:
        pass  # another format, or damage that calamine reports
    return problems


def _iter_sheet_members(archive: zipfile.ZipFile) -> Iterator[tuple[str, str]]:
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {element.attrib["Id"]: element.attrib["Target"] for element in relationships}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        for key, value in sheet.attrib.items():
            if key.endswith("}id"):
                target = targets[value]
                yield sheet.attrib["name"], target[1:] if target[:1] == "/" else f"xl/{target}"


def _find_distant_corner(archive: zipfile.ZipFile, member: str) -> str:
    """Return the corner of the filled cells' bounding box if that is too sparse; else ''."""
    filled_count, last_row, last_column = 0, 0, b"A"
    with archive.open(member) as stream:
        data = stream.read(_CHUNK_BYTES)
        # The declared dimension includes cells that are only formatted, so it is an upper bound.
        declared = _DIMENSION.search(data, 0, 4096)
        max_area = max(_MIN_AREA, archive.getinfo(member).file_size)
        if declared and _compute_area(declared[1], int(declared[2])) <= max_area:
            return ""
        while data:
            following = stream.read(_CHUNK_BYTES)
            end = data.rfind(b"<row") if following else -1
            end = end if end > 0 else len(data)
            for column, row in _FILLED_CELL.findall(data, 0, end):
                filled_count += 1
                last_row = max(last_row, int(row))
                last_column = max(last_column, column, key=lambda name: (len(name), name))
            data = data[end:] + following
    max_area = max(_MIN_AREA, _MAX_AREA_PER_FILLED_CELL * filled_count)
    is_sparse = _compute_area(last_column, last_row) > max_area
    return f"{last_column.decode()}{last_row}" if is_sparse else ""


def _compute_area(last_column: bytes, last_row: int) -> int:
    width = 0
    for letter in last_column:
        width = 26 * width + letter - ord("A") + 1
    return width * last_row
