import gzip
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fitpath.inference.columns import UNSEEN, Column
from fitpath.inference.errors import InputError
from fitpath.progress import PERCENT
from fitpath.reading.buffer import FileMatrix
from fitpath.reading.digest import compute_fingerprint
from fitpath.reading.load import ReadOptions, load_table, read_for_prediction
from fitpath.settings import TableSettings

CLEAN = "x,town,y\n1234.5,b,10\n2.25,a,20\n,b,30\n"
X = [[1234.5, 1], [2.25, 0], [np.nan, 1]]

STYLES = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.strip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": "x;town;y\n1.234,5;b;10\n2,25;a;20\n;b;30\n",
    "quoted decimal commas": 'x,town,y\n"1234,5",b,10\n"2,25",a,20\n,b,30\n',
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "spaces": ' x , town,y \n1234.5 , "b" , 10\n 2.25,a  ,20\n  ,b,30\n',
    "aligned": 'x\ttown\ty\n1234.5   "b"\t10\n  2.25   a\t20\n?   b\t30\n',
    "title": "Sales, 2024\n\n" + CLEAN,
    "padded title": "Sales,,\nExported:,2024-01-01,\n,,\n" + CLEAN,
    "separator line": "sep=,\n" + CLEAN,
    "two header rows": "size,size,money\n" + CLEAN,
    "empty rows": CLEAN.replace("10\n", "10\n\n,,\n") + ",,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.split()),
    "trailing separators": "x,town,y\n1234.5,b,10,\n2.25,a,20,\nNA,b,30,\n",
    "two sections": CLEAN.replace("10\n", "10\n\nNorth,,\nx,town,y\n"),
    "footer": CLEAN + "\nSource: a survey\n",
    "total": CLEAN + "Total,,60\n",
    "total first": CLEAN.replace("y\n", "y\n합계,,60\n"),
    "total and a note": CLEAN + "Summe,,60\nSource: a survey\n",
}
# The index of an empty row or a total, which prediction keeps.
EXTRA_PREDICTION_ROWS = {"empty rows": 1, "total": 3, "total first": 0, "total and a note": 3}


@pytest.mark.parametrize("style", STYLES)
def test_every_style_gives_the_clean_table_in_training_and_in_prediction(
    load_content, read_matrix, style
):
    table = load_content(STYLES[style])
    assert [column.name for column in table.columns] == ["x", "town"]
    assert_array_equal(table.x, X)
    assert_array_equal(table.y, [10, 20, 30])
    assert_array_equal(read_matrix(CLEAN, table.columns), X)
    expected = X
    if style in EXTRA_PREDICTION_ROWS:
        expected = np.insert(X, EXTRA_PREDICTION_ROWS[style], np.nan, axis=0)
    assert_array_equal(read_matrix(STYLES[style], load_content(CLEAN).columns), expected)


def test_parquet_excel_and_frames_give_the_clean_table(write_file, tmp_path):
    frame = pd.read_csv(write_file(CLEAN)).set_axis([7, 3, 5])
    frame.astype({"town": "category"}).to_parquet(tmp_path / "자료 [1].parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as writer:
        pd.DataFrame({"About": ["text"]}).to_excel(writer, sheet_name="Cover", index=False)
        frame.to_excel(writer, sheet_name="Rows", index=False, startrow=2, startcol=1)
    for origin in (
        {"path": str(tmp_path / "자료 [1].parquet")},
        {"path": str(tmp_path / "t.xlsx")},
        {"path": str(tmp_path / "t.xlsx"), "sheet": "2", "header": "3"},
        {"source": lambda: SimpleNamespace(read=lambda: frame)},
    ):
        settings = TableSettings(target="y", **origin)
        table = load_table(settings, "auto")
        assert_array_equal(table.x, X)
        assert table.digest == compute_fingerprint(settings)
    with pytest.raises(InputError, match="Did you mean 'Rows'"):
        load_table(TableSettings(path=str(tmp_path / "t.xlsx"), target="y", sheet="Row"), "auto")


def test_korean_and_western_encodings(load_content):
    table = load_content("이름,가격\n똠,1\n".encode("cp949"), target="가격")
    assert table.columns == (Column("이름", "category", ("똠",), ignore_case=True),)
    assert load_content("Größe,y\n1,2\n3,4\n".encode("cp1252")).columns[0].name == "Größe"
    assert load_content("名前,y\n1,2\n".encode("cp932"), encoding="cp932").columns[0].name == "名前"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
@pytest.mark.parametrize("cell", ["é", "°C", "£", "±", "Łódź", "coding:cp949 é"])
def test_unicode_with_few_non_ascii_characters_is_detected(load_content, cell, encoding):
    rows = "".join(f"{i / 7:.1f},{cell if i else 'a'},{i}\n" for i in range(40))
    assert load_content(f"x,c,y\n{rows}".encode(encoding)).columns[1].levels == ("a", cell)


@pytest.mark.parametrize(
    ("content", "message", "settings", "first"),
    [
        ("x,y\n1,1\n14.6 9,2\n3,3\n", "line 3, column 'x': '14.6 9'", {"skip_lines": [3]}, 1),
        ("x,y\n1,1\nlost,2\n3,3\n", "line 3, column 'x': 'lost'", {"missing": ["lost"]}, 1),
        ("x,y\n2,1\n3,2\n4+,3\n", r"line 4, column 'x': '4\+'", {"categorical": ["x"]}, 0),
        ("x,z,y\n1,1,1\n2,2\n3,3,3\n", "line 3 has only 2 of 3 cells", {"skip_lines": [3]}, 1),
        ("x,y\n1,1\n2,2,7\n3,3\n", "line 3: '7' is in column 3", {"skip_lines": [3]}, 1),
        ('x,y\n1,1\n"2,2\n3,3\n', "line 3 has a stray quote", {"skip_lines": [3]}, 1),
        ('x,z,y\n1,a,1\n2,"b,2\n3,c,3\n4,d",4\n', "line 3 .* to line 5", {"skip_lines": [3]}, 1),
        ("x,y\n1.234 €,1\n2.500 €,2\n", "line 2, column 'x'", {"decimal": "comma"}, 1234),
        ('x,z,y\n1,"a\nb",1\n\n2,b,2\no,a,3\n', "line 6, column 'x'", {"skip_lines": [6]}, 1),
        ("x;y\n1.234;1\n2.500;2\n", "line 2, column 'x'", {"decimal": "comma"}, 1234),
        ("x\ty\n1,234\t1\n2,500\t2\n", "line 2, column 'x'", {"decimal": "point"}, 1234),
        ("x,y\n01/01/1970,1\n01/02/1970,2\n", "line 3, column 'x'", {"date_format": "dmy"}, 0),
    ],
)
def test_errors_name_the_line_and_a_setting_that_resolves_them(
    load_content, content, message, settings, first
):
    with pytest.raises(InputError, match=f"{message}.*data.{next(iter(settings))}"):
        load_content(content)
    assert load_content(content, **settings).x[0, 0] == first


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows"),
        ("x,y\n1,\n", "No row"),
        ("y\n1\n", "no column to predict from"),
        (b"PAR1....", "damaged Parquet"),
        (b"PK\x03\x04....", "not a workbook"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged"),
        (bytes(range(256)), "data.encoding"),
        ("x,y\n1,2\n3,\0\n", "line 3 has bytes"),
        ("<html><table><tr><td>x,y</td></tr>", "web page"),
    ],
    ids=range(10),
)
def test_invalid_files_are_rejected(load_content, content, message):
    with pytest.raises(InputError, match=message):
        load_content(content)


@pytest.mark.parametrize("key", ["encoding", "separator", "decimal", "header", "date_format"])
def test_an_invalid_reading_option_is_named(key):
    with pytest.raises(InputError, match=f"data.{key}"):
        TableSettings(path="a.csv", target="y", **{key: "nonsense"})


def test_one_column_resolves_the_ambiguity_of_another(load_content):
    assert load_content('a,b,y\n"1,395","2,5",1\n"2,125","3,5",2\n').x[0, 0] == 1.395
    assert load_content("a;b;y\n1.395;2,5;1\n2.125;3,5;2\n").x[0, 0] == 1395
    assert load_content("a,b,y\n02/01/1970,13/01/1970,1\n03/01/1970,14/01/1970,2\n").x[0, 0] == 1


def test_header_detection_and_deduplication(load_content):
    assert load_content("1,2\n3,4\n5,6\n", target="1").y.tolist() == [2, 4, 6]
    assert load_content(
        "land,2019,2020\na,1,2\nb,3,4\n", "regression", target="2020"
    ).y.tolist() == [2, 4]
    names = ["x^2", "=SUM(A1)", "<b>", "<b>", ""]
    table = load_content(",".join(names) + ",y\n1,1,1,1,1,1\n2,2,2,2,2,2\n")
    assert [column.name for column in table.columns] == [*names[:3], "<b>.1", "4"]
    with pytest.raises(InputError, match=r"data\.header=1 or data\.header=none"):
        load_content("a,1\nb,2\nc,3\n", target="1")
    assert len(load_content("a,1\nb,2\nc,3\n", target="1", header="none")) == 3


def test_a_multi_line_quoted_cell_is_not_a_stray_quote(load_content):
    assert len(load_content('a,b,y,note\n1,2,3,"Bought:\nmilk, eggs, bread, tea"\n2,3,4,x\n')) == 2


def test_r_row_names_do_not_shift_the_header(load_content):
    table = load_content('"x" "y"\n"1" 5 10\n"2" 7 20\n"3" 6 30\n')
    assert (table.x.tolist(), table.y.tolist()) == ([[5], [7], [6]], [10, 20, 30])


def test_an_unnamed_column_may_contain_text_but_not_numbers(load_content):
    rows = "x,y,\n" + "1,2,\n3,4,\n" * 60
    assert len(load_content(rows + "5,6,check\n")) == 121
    with pytest.raises(InputError, match="line 122: '7' is in column 3"):
        load_content(rows + "5,6,7\n")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_large_table_is_read_like_a_small_one(tmp_path, small_blocks, suffix):
    rng, rows = np.random.default_rng(0), np.arange(2500)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=2500),
            "same": 1,
            "late": np.where(rows < 2000, np.nan, rows),
            "town": np.where(rows < 1500, "z", rng.choice(["a", 'b\n"c",'], 2500)),
            "day": pd.to_datetime(rows // 100, unit="D").strftime("%d/%m/%Y"),
            "y": np.where(rows % 7, rng.normal(size=2500), np.nan),
        }
    )
    path, progress_updates = tmp_path / f"t.{suffix}", []
    getattr(frame, f"to_{suffix}")(path, index=False)
    settings = TableSettings(path=str(path), target="y")
    table = load_table(settings, "auto", progress=lambda *step: progress_updates.append(step[1:]))
    x = np.c_[frame.x, frame.late, pd.factorize(frame.town, sort=True)[0], rows // 100]
    assert isinstance(table.x, FileMatrix)
    assert_array_equal(table.take_rows(np.arange(len(table))), x[rows % 7 > 0])
    assert_array_equal(table.source_rows, rows[rows % 7 > 0] + 1)
    assert (
        len(progress_updates) > 2
        and progress_updates == sorted(progress_updates)
        and progress_updates[-1] == (100, PERCENT)
    )
    frames, blocks = zip(*read_for_prediction(path, table.columns), strict=True)
    assert_array_equal(np.concatenate(blocks), x)
    assert_array_equal(pd.concat(frames).index, rows)


def test_the_last_line_of_a_large_file_is_checked(load_content, small_blocks):
    rows = "x,note,y\n" + '1,"two\nlines",2\n2,b,3\n' * 300
    with pytest.raises(InputError, match="line 902, column 'x': '1o'"):
        load_content(rows + "1o,b,4\n")
    with pytest.raises(InputError, match=r"line 902 .*data\.encoding"):
        load_content(rows.encode() + b"1,\xe9,4\n", encoding="utf-8")


def test_prediction_keeps_raw_cells_and_falls_back_on_the_training_format(load_content, write_file):
    columns = load_content("d;x;c;y\n13/01/1970;1,5;007;1\n14/01/1970;2,5;07;2\n").columns
    ((frame, x),) = read_for_prediction(write_file("c;id;x;d\n 07;001;1,250;02/01/1970\n"), columns)
    assert frame.to_numpy().tolist() == [[" 07", "001", "1,250", "02/01/1970"]]
    assert x.tolist() == [[1, 1.25, 1]]
    ((_, x),) = read_for_prediction(write_file("c,x,d,z\nnew,1.250,01/14/1970,0.5\n"), columns)
    assert x.tolist() == [[13, 1.25, UNSEEN]]
    with pytest.raises(InputError, match=r"'1\.250' can be read in two ways"):
        list(read_for_prediction(write_file("c,x,d\nnew,1.250,01/14/1970\n"), columns))
    with pytest.raises(InputError, match="line 2, column 'x': 'big'"):
        list(read_for_prediction(write_file("c,x,d\n07,big,\n"), columns))
    ((_, x),) = read_for_prediction(
        write_file("x\nbig\n"), columns[1:2], ReadOptions(missing=["big"])
    )
    assert np.isnan(x).all()
    ((_, x),) = read_for_prediction(
        write_file("d\n1970-01-02 12:00\n1970-01-03 12:00\n"), columns[:1]
    )
    assert x.tolist() == [[1.5], [2.5]]
    with pytest.raises(InputError, match="needs: 'd'"):
        list(read_for_prediction(write_file("c,x\n07,1\n"), columns))


def test_thousands_are_predicted_as_they_were_trained(load_content, write_file):
    content = "x\ty\n1.234\t1\n2.500\t2\n"
    table = load_content(content, decimal="comma")
    ((_, x),) = read_for_prediction(write_file(content), table.columns)
    assert x.tolist() == table.x.tolist() == [[1234], [2500]]


def test_one_column_keeps_its_decimal_commas(load_content, write_file):
    columns = load_content("x,y\n1,1\n2,2\n").columns
    ((_, x),) = read_for_prediction(write_file("x\n1,5\n2,25\n"), columns)
    assert x.tolist() == [[1.5], [2.25]]


def test_typed_numbers_among_text_are_never_thousands(tmp_path):
    frame = pd.DataFrame({"x": [1.234, "?", 2.125], "z": ["1,5", "2,5", "3,5"], "y": [1, 2, 3]})
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    for origin in (
        {"path": str(tmp_path / "t.xlsx")},
        {"source": lambda: SimpleNamespace(read=lambda: frame)},
    ):
        table = load_table(TableSettings(target="y", **origin), "auto")
        assert_array_equal(table.x, [[1.234, 1.5], [np.nan, 2.5], [2.125, 3.5]])


def test_every_skipped_line_is_counted_in_prediction_too(load_content, write_file):
    columns, notes = load_content(CLEAN).columns, []
    list(read_for_prediction(write_file(CLEAN * 8), columns, note=notes.append))
    assert notes[0].startswith("Skipped table.csv, line 5, 9, 13, 17, 21 and 2 more:")
