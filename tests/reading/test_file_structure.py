"""Repeated and stacked headers, quoting, and files that are costly to read."""

import gzip

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fitpath.inference.errors import InputError
from fitpath.reading import streams
from fitpath.reading.load import read_for_prediction


@pytest.mark.parametrize("block_bytes", [7, 1000])
def test_a_second_header_in_another_order_is_aligned(load_content, monkeypatch, block_bytes):
    monkeypatch.setattr(streams, "BLOCK_BYTES", block_bytes)
    table = load_content("a,b,y\n1,10,5\nb,a,y\n20,2,7\n30,3,6\ny,a,b\n8,4,40\na,b,y\n5,50,9\n")
    assert table.x.tolist() == [[n, 10 * n] for n in range(1, 6)]
    assert table.y.tolist() == [5, 7, 6, 8, 9]


def test_a_second_header_with_other_names_is_rejected(load_content):
    with pytest.raises(InputError, match="line 4 is a second header") as error:
        load_content("a,b,c,y\n1,2,3,4\n2,3,4,5\nb,a,d,y\n1,2,3,4\n")
    assert "skip_lines" not in str(error.value)


def test_rankings_of_the_column_names_are_data(load_content):
    assert load_content("a,b,y\nb,y,a\ny,a,b\nb,a,y\n").y.tolist() == [0, 1, 2]


def test_further_header_rows_of_a_survey_are_rejected(load_content):
    header = 'q,y\nHow easy?,How happy?\n"{""Id"":""Q1""}","{""Id"":""Q2""}"\n'
    content = header + "Good,Yes\nBad,No\nGood,No\n" * 10
    with pytest.raises(InputError, match=r"line 2,3 .*data\.skip_lines=\[2,3\] or data\.header=1"):
        load_content(content)
    assert load_content(content, skip_lines=[2, 3]).classes == ("No", "Yes")
    assert len(load_content(content, header="1")) == 32


def test_quoted_row_names_between_commas(load_content):
    table = load_content('"a","y"\n"1",5,10\n"2",7,20\n"3",6,30\n')
    assert (table.x.tolist(), table.y.tolist()) == ([[5], [7], [6]], [10, 20, 30])
    with pytest.raises(InputError, match="add the missing name to the header"):
        load_content("a,y\n1,5,10\n2,7,20\n3,6,30\n")


def test_aligned_numbers_before_one_tab_are_columns(load_content):
    rows = "".join(f'{n}.0   {n % 3}   {n * n}.\t"car {n % 2}"\n' for n in range(10, 20))
    table = load_content(rows, target="0")
    assert table.x[:2].tolist() == [[1, 100, 0], [2, 121, 1]]


@pytest.mark.parametrize("block_bytes", [3, 1000])
def test_prediction_keeps_every_row_up_to_the_last_value(
    load_content, read_matrix, monkeypatch, block_bytes
):
    columns = load_content("firm,x,y\nTotal,1,1\nAcme,2,3\nAcme,4,2\n").columns
    monkeypatch.setattr(streams, "BLOCK_BYTES", block_bytes)
    notes = []
    content = "firm,x\n,\nAcme,2\n,\n,\nAcme,\n\nAcme,4\nTotal,6\n,\n\n"
    x = read_matrix(content, columns, note=notes.append)
    nan = np.nan
    assert_array_equal(x.T, [[nan, 0, nan, nan, 0, 0, 1], [nan, 2, nan, nan, nan, 4, 6]])
    assert notes == [
        "new.csv, line 9 may be a total of other rows, but has a prediction like any row."
    ]
    assert_array_equal(read_matrix("x\n1\n\n3\n\n", columns[1:]).T, [[1, nan, 3]])
    assert_array_equal(read_matrix("x,z\n1,1\nTotal,1\n", columns[1:]).T, [[1, nan]])


def test_quoted_cells_are_read_verbatim(load_content, write_file):
    name, long_cell = 'say "hi" , ok', "word, " * 40_000 + "end"
    content = f'"say ""hi"" , ok" ,text,y\n1, "{long_cell}",1\n2,b,2\n3,b,4\n'
    columns = load_content(content).columns
    ((frame, _),) = read_for_prediction(write_file(content), columns)
    assert (columns[0].name, frame.text[0]) == (name, long_cell)


def test_a_corrupt_gzip_stream_is_reported(load_content):
    compressed = bytearray(gzip.compress(b"x,y\n" + b"1,2\n3,4\n" * 100))
    compressed[10:14] = b"\xff" * 4
    with pytest.raises(InputError, match=r"table\.csv is damaged"):
        load_content(bytes(compressed))


def test_an_overlong_line_is_rejected_before_its_end(load_content, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1 << 16)
    monkeypatch.setattr(streams, "MAX_LINE_BYTES", 1 << 20)
    truncated = gzip.compress(b"1" * (8 << 20))[:-100]  # reading to its end would report damage
    with pytest.raises(InputError, match="a line of over 1 MB"):
        load_content(truncated)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_encoding_is_detected_wherever_ascii_ends(load_content, small_blocks, encoding):
    content = "x,y\n" + "Bonn,1\nUlm,2\n" * 200 + "Köln,3\nMünchen,4\n"
    assert load_content(content.encode(encoding)).columns[0].levels[1:3] == ("Köln", "München")
