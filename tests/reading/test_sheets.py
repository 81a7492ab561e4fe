from datetime import date, timedelta

import numpy as np
import openpyxl
import pytest

from fitpath.inference.columns import Column
from fitpath.inference.errors import InputError
from fitpath.reading.load import load_table, read_for_prediction
from fitpath.settings import TableSettings

ROWS = [["x", "y"], *([n % 7, n] for n in range(12))]


@pytest.fixture
def write_workbook(tmp_path):
    def write_file(merged=(), **sheets):
        workbook = openpyxl.Workbook()
        workbook.remove(workbook.active)
        for name, rows in sheets.items():
            sheet = workbook.create_sheet(name)
            for row in rows:
                sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
        workbook.save(tmp_path / "t.xlsx")
        return str(tmp_path / "t.xlsx")

    return write_file


def load_sheet(path, target="y", **settings):
    return load_table(TableSettings(path=path, target=target, **settings), "auto")


def test_a_cell_merged_downwards_fills_its_rows_and_names_its_column(write_workbook):
    rows = [["Sales"], ["town", "Deal"], [None, "x", "y"], ["a", 1, 5], [None, 2, 7], ["b", 3, 6]]
    table = load_sheet(write_workbook(["A1:C1", "A2:A3", "B2:C2", "A4:A5"], Rows=rows))
    assert [column.name for column in table.columns] == ["town", "x"]
    assert table.x.tolist() == [[0, 1], [0, 2], [1, 3]]


def test_merged_groups_are_reported_and_a_merged_name_is_not_a_value(write_workbook):
    rows = [["order", "x", "y"], [None, "kg"], ["a", 1, 5], [None, 2], ["b", 3, 6], [None, 4]]
    rows.append(["c", 5, 9])
    table = load_sheet(write_workbook(["C1:C2", "A3:A4", "C3:C4", "A5:A6", "C5:C6"], Rows=rows))
    assert table.y.tolist() == [5, 5, 6, 6, 9]
    assert "'order', 'y' were repeated" in table.notes[0]


def test_prediction_takes_the_first_sheet_with_the_inputs_however_short(write_workbook):
    rows = [["x", "z", "y"], *([n % 7, n % 3, n] for n in range(40))]
    path = write_workbook(Columns=[["x"], ["z"], ["y"]], New=[["x", "z"], [1, 2]], History=rows)
    ((_, x),) = read_for_prediction(path, load_sheet(path).columns)
    assert x.tolist() == [[1, 2]]


def test_the_first_large_sheet_with_the_target_is_chosen(write_workbook):
    path = write_workbook(Empty=[], Summary=[["y", 3]], North=[["x", "y\n"], *ROWS[9:]], South=ROWS)
    table = load_sheet(path)
    assert len(table) == 4
    assert "'North' of t.xlsx, and not 'Summary', 'South'" in table.notes[0]
    with pytest.raises(InputError, match=r"sheet 'Summary'"):
        load_sheet(path, sheet="Summary")


def test_durations_are_seconds(write_workbook):
    rows = [["wait", "y"], *([timedelta(hours=hours), hours] for hours in (1, 30, 0.5))]
    assert load_sheet(write_workbook(Rows=rows)).x[:, 0].tolist() == [3600, 108_000, 1800]


def test_prediction_takes_dates_that_lost_their_format_and_keeps_ids_whole(write_workbook):
    table = load_sheet(
        write_workbook(Rows=[["d", "y"], [date(2022, 3, 2), 1], [date(2023, 3, 15), 2]])
    )
    ((cells, x),) = read_for_prediction(
        write_workbook(Rows=[["id", "d"], [1001, 44622], [None, 45000]]), table.columns
    )
    assert x.tolist() == table.x.tolist()
    assert str(cells["id"][0]) == "1001"


def test_repeated_names_are_joined_with_the_header_row_above(write_workbook):
    def write_groups(first, second):
        rows = [[first, None, second, None, "result"], ["mean", "sd", "mean", "sd", "y"]]
        return write_workbook(["A1:B1", "C1:D1"], Rows=[*rows, [1, 2, 3, 4, 5], [6, 7, 8, 9, 0]])

    columns = load_sheet(write_groups("Before", "After")).columns
    assert [c.name for c in columns] == ["Before mean", "Before sd", "After mean", "After sd"]
    ((_, x),) = read_for_prediction(write_groups("After", "Before"), columns)
    assert x.tolist() == [[3, 4, 1, 2], [8, 9, 6, 7]]
    stored_columns = [Column("mean"), Column("mean.1")]  # as release 0.1.0 named them
    ((_, x),) = read_for_prediction(write_groups("Before", "After"), stored_columns)
    assert x.tolist() == [[1, 3], [6, 8]]


@pytest.mark.parametrize("error", ["#DIV/0!", "#REF!"])
def test_an_error_cell_is_rejected(write_workbook, error):
    with pytest.raises(InputError, match=f"row 14, column 'x': '{error}' is not a finite number"):
        load_sheet(write_workbook(Rows=[*ROWS, [error, 1]]))
    assert np.isnan(load_sheet(write_workbook(Rows=[*ROWS, ["#N/A", 1]])).x[-1, 0])


def test_a_distant_stray_cell_is_named_without_loading_its_sheet(write_workbook):
    path = write_workbook(Rows=ROWS, Notes=[["a remark"]])
    workbook = openpyxl.load_workbook(path)
    workbook["Notes"]["XFD1048576"] = 1
    workbook["Rows"]["BZ500000"].number_format = "0.0"  # formatted, but empty
    workbook.save(path)
    assert len(load_sheet(path)) == 12
    workbook["Rows"]["BZ1048576"] = 1
    workbook.save(path)
    with pytest.raises(InputError, match="'Rows' is not read: it extends to BZ1048576"):
        load_sheet(path)
