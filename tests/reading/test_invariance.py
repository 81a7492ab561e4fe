"""Neither a cell's position, nor the block size, nor the file format changes a table."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import zipfile
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

import fitpath
from fitpath.inference.errors import InputError
from fitpath.inference.parse import parse_frame
from fitpath.reading import profiles, streams, typed_sources
from fitpath.reading.load import build_table_from_frame, load_table, read_for_prediction
from fitpath.settings import TableSettings


def generate_frame(seed, row_count=60):
    """Return typed columns whose decisive cells are at random positions."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "order_id": np.arange(row_count) + 1,
            "amount": np.sort(rng.integers(1, 1100, row_count)),
            "ratio": rng.normal(size=row_count).round(3),
            "town": rng.choice(["Lyon", "Köln", "Nice, Var"], row_count),
            "member": rng.random(row_count) < 0.5,
            "day": pd.to_datetime(np.sort(rng.integers(19_000, 19_030, row_count)), unit="D"),
            "temperature": rng.integers(30, size=row_count),
            "late": np.where(np.arange(row_count) < rng.integers(row_count), np.nan, 2.5),
            "y": rng.normal(50, 9, row_count).round(1),
        }
    )
    frame.loc[rng.choice(row_count, 2, replace=False), "temperature"] = -999
    frame.loc[rng.integers(row_count), "town"] = "lyon"
    frame.loc[rng.integers(row_count), "y"] = np.nan
    return frame


def generate_messy_csv(seed):
    """Return `generate_frame` as a spreadsheet saves it, with structural rows at random lines."""
    rng, frame = np.random.default_rng(seed), generate_frame(seed)
    text = frame.assign(amount=[f"{n:,}".replace(",", ".") for n in frame.amount])
    lines = text.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y").splitlines()
    for inserted in (";" * 8, "", "\nSection two" + ";" * 8 + "\n" + lines[0]):
        lines.insert(rng.integers(2, len(lines)), inserted)
    lines += ["Total" + ";" * 8 + f"{frame.y.sum():.1f}".replace(".", ","), "Source: a survey"]
    return "\r\n".join(lines)


def assert_same_table(actual, expected):
    rows = np.arange(len(expected))
    assert actual.columns == expected.columns
    assert_array_equal(actual.take_rows(rows), expected.take_rows(rows))
    assert_array_equal(actual.y, expected.y)
    assert_array_equal(actual.source_rows, expected.source_rows)


@pytest.mark.parametrize("seed", range(6))
def test_the_block_size_changes_no_table(load_content, read_matrix, monkeypatch, seed):
    content = generate_messy_csv(seed)
    monkeypatch.setattr(profiles, "SAMPLE_SIZE", 1000 if seed % 2 else 20)
    expected = load_content(content)
    clean = load_content(generate_frame(seed).to_csv(index=False))
    assert_array_equal(np.c_[expected.x, expected.y], np.c_[clean.x, clean.y])
    expected_x = read_matrix(content, expected.columns)
    monkeypatch.setattr(streams, "BLOCK_BYTES", 60 + 130 * seed)
    monkeypatch.setattr(streams, "_SAMPLE_BYTES", 100)
    actual = load_content(content)
    assert_same_table(actual, expected)
    assert (actual.notes, actual.readings) == (expected.notes, expected.readings)
    assert_array_equal(read_matrix(content, expected.columns), expected_x)


@pytest.mark.parametrize("step", [1, -1])
def test_thousands_are_parsed_alike_at_any_position(load_content, read_matrix, small_blocks, step):
    amounts = np.arange(0, 1200)[::step]
    rows = [f"{amount:,}".replace(",", ".") + f";{amount % 7}" for amount in amounts]
    columns = load_content("x;y\n1,5;1\n2,5;2\n").columns
    assert_array_equal(read_matrix("\n".join(["x;y", *rows]), columns)[:, 0], amounts)
    with pytest.raises(InputError, match=r"column 'x': '1\.\d+' can be read in two ways"):
        load_content("\n".join(["x;y", *rows]))
    rows[600] += ",5"
    assert_array_equal(load_content("\n".join(["x;y", *rows])).x[:][:, 0], amounts)


@pytest.mark.parametrize("step", [1, -1])
def test_the_kind_is_inferred_from_the_whole_column(load_content, small_blocks, step):
    def load_cells(cells, **settings):
        rows = (f"{cell},{index % 7}" for index, cell in enumerate(cells[::step]))
        return load_content("\n".join(["x,y", *rows]), **settings)

    cells = ["unknown"] * 300 + [n / 4 for n in range(700)]
    with pytest.raises(InputError, match=r"'unknown' is not a finite number.*data\.missing"):
        load_cells(cells)
    assert np.nanmax(load_cells(cells, missing=["unknown"]).x[:]) == 174.75
    assert load_cells([90210, 10001] * 300 + ["02134"]).columns[0].levels[0] == "02134"
    assert len(load_cells([1, 2] * 200 + list("abc") * 200).columns[0].levels) == 5


def write_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def capture_bytes(write, **arguments):
    buffer = io.BytesIO()
    write(buffer, **arguments)
    return buffer.getvalue()


def write_ods(frame):
    namespace = "urn:oasis:names:tc:opendocument:xmlns"
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    texts = pd.read_csv(io.StringIO(frame.to_csv(index=False)), dtype=str, header=None).fillna("")
    rows = "".join(
        f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>"
        for row in texts.to_numpy()
    )
    prefixes = " ".join(f'xmlns:{p}="{namespace}:{p}:1.0"' for p in ("office", "table", "text"))
    return write_zip(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f"<office:document-content {prefixes}><office:body><office:spreadsheet>"
            f'<table:table table:name="Rows">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        }
    )


WRITERS = {
    "tsv": lambda frame: frame.to_csv(index=False, sep="\t").encode("utf-16"),
    "bz2": lambda frame: bz2.compress(frame.to_csv(index=False).encode()),
    "xz": lambda frame: lzma.compress(frame.to_csv(index=False).encode()),
    "zip": lambda frame: write_zip({"a.csv": frame.to_csv(index=False), "__MACOSX/._a.csv": ""}),
    "parquet": lambda frame: frame.to_parquet(),
    "parquet.gz": lambda frame: gzip.compress(frame.to_parquet()),
    "feather": lambda frame: capture_bytes(frame.to_feather),
    "jsonl": lambda frame: frame.to_json(orient="records", lines=True, date_format="iso"),
    "json": lambda frame: frame.to_json(orient="records", indent=1, date_format="iso"),
    "xlsx": lambda frame: capture_bytes(frame.to_excel, index=False),
    "ods": write_ods,
    "stata": lambda frame: capture_bytes(frame.to_stata, write_index=False, version=118),
}


@pytest.mark.parametrize(("seed", "format_name"), list(enumerate(WRITERS)))
def test_the_file_format_changes_no_table(
    load_content, read_matrix, monkeypatch, seed, format_name
):
    monkeypatch.setattr(typed_sources, "BLOCK_CELLS", 1)
    monkeypatch.setattr(typed_sources, "_MIN_BLOCK_ROWS", 13)
    frame = generate_frame(seed)
    if format_name == "stata":  # it has no booleans
        frame = frame.drop(columns="member")
    expected, content = load_content(frame.to_csv(index=False)), WRITERS[format_name](frame)
    assert_same_table(load_content(content), expected)
    assert_array_equal(read_matrix(content, expected.columns)[frame.y.notna()], expected.x)


def test_numbers_stored_as_text_are_numbers(load_content):
    frame = generate_frame(0).dropna(subset="y")
    assert_same_table(
        load_content(frame.astype(str).to_parquet()), load_content(frame.to_parquet())
    )


def test_a_polars_frame_is_read_like_a_pandas_frame(load_content):
    frame = generate_frame(0).dropna(subset="y")
    polars_frame = pl.from_pandas(frame)
    settings = TableSettings(target="y", source=lambda: SimpleNamespace(read=lambda: polars_frame))
    assert_same_table(load_table(settings, "auto"), load_content(frame.to_csv(index=False)))
    table = build_table_from_frame(polars_frame, polars_frame["y"])
    assert_array_equal(table.x, build_table_from_frame(frame, frame.y).x)
    assert_array_equal(parse_frame(polars_frame, table.columns), table.x)
    predictions = [
        fitpath.Ridge(lam=1).fit(x, frame.y).predict(x)
        for x in (frame[["town", "ratio"]], polars_frame[["town", "ratio"]])
    ]
    assert_array_equal(*predictions)


def test_parquet_types_are_read_as_their_csv_text(load_content):
    frame = pd.DataFrame(
        {
            "ends": pd.Series(
                [datetime(9999, 12, 31), *[datetime(2024, 1, 2)] * 3], dtype="M8[us]"
            ),
            "town": ["Seoul", "서울", "Seoul", "Busan"],
            "code": [Decimal(10**17 + n % 3) for n in range(4)],
            "month": pd.period_range("2024-01", periods=4, freq="M"),
            "ratio": [1.5, np.inf, 2, 3],
            "y": [1, 2, 4, 3],
        },
    ).set_axis(pd.RangeIndex(1990, 1994, name="year"))
    binary = frame.assign(town=frame.town.str.encode("utf-8"))
    content = binary.to_parquet(use_deprecated_int96_timestamps=True)
    expected = load_content(frame.to_csv(), missing=["inf"])
    assert len(expected.columns) == 6
    assert_same_table(load_content(content, missing=["inf"]), expected)


def test_a_partitioned_directory_is_one_table(load_content, tmp_path):
    frame = pd.DataFrame(
        {"x": [1.5, 2, 4, 3], "y": [1, 2, 4, 8], "shop": ["007", "007", "08", "10"]}
    )
    directory = tmp_path / "sales"
    parquet.write_to_dataset(pa.Table.from_pandas(frame), directory, partition_cols=["shop"])
    (directory / "_SUCCESS").touch()
    settings = TableSettings(path=str(directory), target="y")
    table = load_table(settings, "auto")
    assert_same_table(table, load_content(frame.to_csv(index=False)))
    assert_array_equal(
        np.vstack([x for _, x in read_for_prediction(directory, table.columns)]), table.x
    )
    (directory / "shop=10").rename(directory / "shop=11")
    assert load_table(settings, "auto").digest != table.digest
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="a directory without Parquet files"):
        load_table(replace(settings, path=str(tmp_path / "empty")), "auto")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps([1]), "pickle format, which is not supported"),
        (capture_bytes(np.save, arr=np.ones(3)), "NumPy format, which is not supported"),
        (write_zip({"a.csv": "", "b.csv": ""}), r"zip archive of 2 files \(a.csv, b.csv\)"),
        (json.dumps([{"x": 1}, 2]), "cannot be read as JSON records"),
    ],
    ids=["pickle", "npy", "zip", "json"],
)
def test_an_unsupported_format_is_named(load_content, content, message):
    with pytest.raises(InputError, match=message):
        load_content(content)
