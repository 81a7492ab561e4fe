"""Shapes and types are those in each directory's SOURCES.md; values are checked against pandas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fitpath.inference.errors import InputError
from fitpath.inference.parse import parse_frame
from fitpath.reading.load import load_table
from fitpath.settings import TableSettings


@pytest.fixture
def load_public_file(public_data):
    def load_public_file(name, target, **settings):
        path = str(public_data / name)
        return load_table(TableSettings(path=path, target=target, **settings), "auto")

    return load_public_file


@pytest.mark.parametrize(
    ("name", "target", "rows", "columns", "numbers", "missing"),
    [
        ("AirQualityUCI.csv", "C6H6(GT)", 9357, 15, 13, []),
        ("AirQualityUCI.xlsx", "C6H6(GT)", 9357, 15, 13, []),
        ("winequality-red.csv", "quality", 1599, 12, 12, []),
        ("SeoulBikeData_cp1252.csv", "Temperature(°C)", 8760, 14, 10, []),
        ("crime_in_Seoul_cp949.csv", "폭력 검거", 31, 11, 10, []),
        ("kosis_population.xlsx", "계", 846, 16, 13, [828, 564]),
        ("Auto.data", "mpg", 397, 9, 8, [5]),
        ("auto_imports.csv", "25", 201, 26, 16, [37, 2, 4, 4, 2, 2]),
        ("tableau_weekly_utf16.csv", "1", 52, 2, 1, []),
        ("auto-mpg.data", "0", 398, 9, 8, [6]),
    ],
)
def test_messy_files(load_public_file, name, target, rows, columns, numbers, missing):
    table = load_public_file(f"messy/{name}", target)
    assert (len(table), len(table.readings)) == (rows, columns)
    assert sum(reading.kind == "number" for reading in table.readings) == numbers
    assert [reading.missing for reading in table.readings if reading.missing] == missing


def test_the_damaged_file_is_read_with_the_setting_that_its_message_names(load_public_file):
    with pytest.raises(InputError, match=r"line 171, column 'DC': '14.6 9'.*skip_lines=\[171\]"):
        load_public_file("messy/algerian_forest_fires.csv", "Classes")
    table = load_public_file("messy/algerian_forest_fires.csv", "Classes", skip_lines=[171])
    assert (len(table), len(table.readings), table.classes) == (243, 14, ("fire", "not fire"))


def test_two_copies_of_a_table_agree(load_public_file):
    copies = ("real/seoul_bike.csv", "messy/SeoulBikeData_cp1252.csv")
    assert_array_equal(*(load_public_file(name, "Rented Bike Count").x for name in copies))
    csv, sheet = (
        load_public_file(f"messy/AirQualityUCI.{end}", "T", missing=["-200"])
        for end in ("csv", "xlsx")
    )
    assert len(csv) == 9357 - 366
    assert_allclose(csv.x, sheet.x, rtol=0, atol=0.51)  # the CSV is rounded


@pytest.mark.parametrize(
    ("name", "target", "rows", "classes", "left_out"),
    [
        ("hitters", "Salary", 263, 0, ""),
        ("auto", "mpg", 392, 0, "name"),
        ("ames", "SalePrice", 2930, 0, "Order,PID"),
        ("diamonds", "price", 53940, 0, ""),
        ("seoul_bike", "Rented Bike Count", 8760, 0, ""),
        ("gasoline", "octane", 60, 0, ""),
        ("penguins_raw", "Species", 344, 3, "Sample Number,Region,Stage,Individual ID,Comments"),
        ("spam", "spam", 4601, 2, ""),
        ("caravan", "Purchase", 5822, 2, ""),
        ("letter", "lettr", 20000, 26, ""),
    ],
)
def test_real_tables(load_public_file, name, target, rows, classes, left_out):
    table = load_public_file(f"real/{name}.csv", target)
    assert (len(table), len(table.classes)) == (rows, classes)
    assert ",".join(r.name for r in table.readings if r.role == "left out") == left_out
    frame = pd.read_csv(table.source).dropna(subset=target)
    x = parse_frame(frame, table.columns)
    # pandas reads both NA and an empty cell as NaN, so the gaps beside a level NA are lost.
    is_erased = np.isnan(table.x) & [not {"NA", "None"}.isdisjoint(c.levels) for c in table.columns]
    assert_allclose(x[~is_erased], table.x[~is_erased], rtol=1e-14)
    for j, column in enumerate(table.columns):
        if column.kind == "number":
            assert_allclose(table.x[:, j], frame[column.name], rtol=1e-14)
