"""Opening a file of any format, a directory or a data frame as a Source."""

import io
import json
import re
import struct
from collections.abc import Collection
from pathlib import Path

import pandas as pd
import pyarrow as pa

from fitpath.inference.errors import InputError
from fitpath.reading.blocks import Options, Source
from fitpath.reading.delimited import open_delimited
from fitpath.reading.streams import open_binary
from fitpath.reading.typed_sources import (
    open_feather,
    open_frame,
    open_parquet,
    open_parquet_directory,
)

# Regular expressions for the first bytes of a file, after decompression.
_SIGNATURES = {
    "Parquet": rb"PAR1(?![\w\s,;|])",
    "Feather": rb"ARROW1\0\0",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "Stata": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01[\0\x01]",
    "JSON": rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"',
    "Feather version 1": rb"FEA1\0",
    "SPSS": rb"\$FL[23]",
    "SAS": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*",
    "R data": rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]",
    "SQLite": rb"SQLite format 3\0",
    "HDF5": rb"\x89HDF",
    "NumPy": rb"\x93NUMPY",
    "MATLAB": rb"MATLAB \d\.\d MAT",
    "pickle": rb"\x80[\x02-\x05]",
    "ORC": rb"ORC[^\w\s,;|]",
    "Avro": rb"Obj\x01",
    "PDF": rb"%PDF-",
    "PNG or JPEG": rb"\x89PNG|\xff\xd8\xff",
    "7z, RAR or tar": rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar[\0 ]",
    "Zstandard": rb"\x28\xb5\x2f\xfd",
}
_READABLE_FORMATS = ("Parquet", "Feather", "workbook", "Stata", "JSON")


def open_source(
    origin: Path | pd.DataFrame, options: Options, expected_names: Collection[str]
) -> Source:
    """Open `origin`. The content determines the format; `expected_names` locate the header."""
    if not isinstance(origin, Path):
        return open_frame(origin, options)
    if origin.is_dir():
        return open_parquet_directory(origin, options)
    with open_binary(origin) as (stream, raw):
        head = stream.read(512)
        matches = (name for name, pattern in _SIGNATURES.items() if re.match(pattern, head, re.S))
        format_name = next(matches, "text")
        if format_name == "Parquet" and stream is raw:  # read incrementally
            return open_parquet(origin.name, origin, options)
        content = head + stream.read() if format_name in _READABLE_FORMATS else b""
    match format_name:
        case "text":
            return open_delimited(origin, options, expected_names)
        case "Parquet":
            return open_parquet(origin.name, pa.py_buffer(content), options)
        case "Feather":
            return open_feather(origin.name, pa.py_buffer(content), options)
        case "workbook":
            from fitpath.reading.sheets import open_workbook

            return open_workbook(origin.name, content, options, expected_names)
        case "Stata" | "JSON":
            return open_frame(_read_frame(origin.name, content, format_name), options, origin.name)
    raise InputError(
        f"{origin.name} is in {format_name} format, which is not supported. Convert it to CSV or "
        "Parquet."
    )


def _read_frame(name: str, content: bytes, format_name: str) -> pd.DataFrame:
    try:
        if format_name == "Stata":
            # pandas would order every labelled column, though Stata declares no order.
            return pd.read_stata(io.BytesIO(content), order_categoricals=False)
        # pandas.read_json would round long integers beside a null.
        document = content.decode("utf-8-sig").strip()
        if not document.startswith("["):
            document = "[" + re.sub(r"\}[ \t]*[\r\n]\s*\{", "},\n{", document) + "]"
        records = json.loads(document)
        if not all(isinstance(record, dict) for record in records):
            raise ValueError("every record must be an object")
        return pd.DataFrame(records, dtype=object)
    except (ValueError, KeyError, OverflowError, RecursionError, struct.error) as error:
        raise InputError(f"{name} cannot be read as {format_name} records: {error}") from None
