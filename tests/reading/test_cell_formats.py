"""Cells that are neither plain numbers nor plain labels: their values, or the error."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fitpath.inference.columns import UNSEEN
from fitpath.inference.errors import InputError
from fitpath.inference.parse import parse_frame
from fitpath.reading.load import build_table_from_frame
from fitpath.reading.write import write_csv

DATES = pd.date_range("2021-04-01", periods=26, freq="MS")
DAYS = (DATES - pd.Timestamp(0)).days.to_numpy()


def format_csv(cells, **others):
    frame = pd.DataFrame({"x": list(cells), **others})
    return frame.assign(y=others.get("y", np.sin(np.arange(len(frame))))).to_csv(index=False)


def format_duration(seconds):
    hours, minutes = divmod(seconds // 60, 60)
    return (f"{hours}:{minutes:02}" if hours else f"{minutes}") + f":{seconds % 60:02}"


def test_durations_are_seconds_where_other_cells_decide(load_content, read_matrix):
    seconds = range(2100, 4500, 37)
    table = load_content(format_csv(map(format_duration, seconds)))
    assert table.x[:, 0].tolist() == list(seconds)
    assert read_matrix("x\n12:30\n1:00:00\n90\n", table.columns).tolist() == [[750], [3600], [90]]
    assert load_content("x,y\n1,3:37:19\n2,4:00:00\n3,2:10:04\n").y.tolist() == [13039, 14400, 7804]


@pytest.mark.parametrize("cells", [["59:30", "12:00", "30:00"], ["12:00", "1:02:10", "9:30"]])
def test_ambiguous_durations_need_a_setting(load_content, cells):
    with pytest.raises(InputError, match=rf"line 2, column 'x': '{cells[0]}'.*data\.time_format"):
        load_content(format_csv(cells))
    row = cells.index("12:00")
    for time_format, expected in (("m:ss", 720), ("h:mm", 43_200), ("clock", 0.5)):
        assert load_content(format_csv(cells), time_format=time_format).x[row, 0] == expected


@pytest.mark.parametrize(
    ("cells", "hours"),
    [
        (DATES.strftime("%d%b%Y").str.upper(), 0),
        (DATES.strftime("%d%b%Y:06:00:00").str.upper(), 6),
        (DATES.strftime("%Y/%m/%d 3:00:00 PM GMT+1"), 15),
        ([f"{date.year}m{date.month}" for date in DATES], 0),
    ],
    ids=["sas", "sas datetime", "gmt offset", "stata month"],
)
def test_dates_of_statistics_programs(load_content, cells, hours):
    assert_allclose(load_content(format_csv(cells)).x[:, 0], DAYS + hours / 24, rtol=1e-14)


def test_a_month_with_two_digits_is_ambiguous_unless_a_cell_decides(load_content, read_matrix):
    cells = DATES.strftime("%b-%y")
    with pytest.raises(InputError, match=r"column 'x'.*date_format=%b-%y or .*=%b-%d"):
        load_content(format_csv(cells))
    table = load_content(format_csv(cells), date_format="%b-%y")
    assert_array_equal(table.x[:, 0], DAYS)
    assert read_matrix("x\nMay-21\n", table.columns).tolist() == [[DAYS[1]]]
    assert_array_equal(load_content(format_csv([*cells, "Dec-99"])).x[:-1, 0], DAYS)


def test_a_currency_may_precede_the_parentheses_of_a_negative_amount(load_content):
    table = load_content(format_csv(["$(722.55)", "$218.56", "$(1,490.71)"]))
    assert table.x[:, 0].tolist() == [-722.55, 218.56, -1490.71]


def test_many_values_with_one_unit_are_numbers(load_content, read_matrix):
    volumes = list(range(800, 3000, 50)) * 3
    columns = (table := load_content(format_csv(f"{v} cc" for v in volumes))).columns
    assert table.x[:, 0].tolist() == volumes
    assert read_matrix("x\n2951 cc\n801cc\n900\n", columns).tolist() == [[2951], [801], [900]]
    with pytest.raises(InputError, match="'2 l' is not a finite number in 'cc'"):
        read_matrix("x\n2 l\n", columns)
    with pytest.raises(InputError, match="'1k' is not a finite number"):
        load_content(format_csv([*(f"{n}k" for n in range(1, 30)), "900"]))
    assert load_content(format_csv(["36 months", "60 months"] * 9)).columns[0].kind == "category"


@pytest.mark.parametrize("repeat_count", [1, 5])
def test_detection_limits_are_rejected(load_content, repeat_count):
    cells = [*(f"<0.{n}" for n in range(31, 50)), *(f"{n / 10}" for n in range(5, 45))]
    with pytest.raises(InputError, match=r"line 2, column 'x': '<0\.31'.*data\.categorical"):
        load_content(format_csv(cells * repeat_count))


def test_a_categorical_of_numbers_and_one_word_is_rejected(load_content):
    frame = pd.DataFrame({"x": pd.Categorical([*map(str, range(119)), "lost"]), "y": range(120)})
    with pytest.raises(InputError, match="row 120, column 'x': 'lost' is not a number"):
        build_table_from_frame(frame[["x"]], frame.y)
    with pytest.raises(InputError, match=r"'lost' is not a number.*data\.categorical"):
        load_content(frame.to_parquet())
    assert len(load_content(frame.to_parquet(), categorical=["x"]).columns[0].levels) == 120


@pytest.mark.parametrize(
    ("values", "code", "is_missing"),
    [
        (np.arange(2, 31), "-999.0", True),
        (np.arange(2, 31), "999.9", True),
        (np.arange(0, 9000, 300), "-999", True),
        (DATES.strftime("%Y-%m-%d"), "9999-12-31", True),
        (DATES.strftime("%Y-%m-%d"), "1900-01-01", True),
        (np.arange(2, 31), "1000", False),
        (np.arange(18, 90), "99", False),
        (np.arange(-900, 900, 50), "-999", False),
    ],
)
def test_a_repeated_distant_code_is_missing(load_content, read_matrix, values, code, is_missing):
    content = format_csv([code, *values, code])
    table = load_content(content)
    assert np.isnan(table.x[:, 0]).tolist() == [is_missing, *[False] * len(values), is_missing]
    assert any(code.removesuffix(".0") in note for note in table.notes) == is_missing
    assert_array_equal(read_matrix(content, table.columns), table.x)
    assert_array_equal(parse_frame(pd.read_csv(io.StringIO(content)), table.columns), table.x)
    assert not np.isnan(load_content(content, missing_codes=False).x).any()
    assert not np.isnan(load_content(format_csv([code, *values])).x).any()


def test_a_code_in_the_target_drops_its_rows(load_content):
    assert load_content(format_csv(range(6), y=[3, -999, 1, 4, -999, 2])).y.tolist() == [3, 1, 4, 2]


def test_a_rare_or_unseen_spelling_joins_the_common_one(load_content, read_matrix):
    content = format_csv(["lyon", *["Lyon", "Nice"] * 20])
    table = load_content(content)
    assert (table.columns[0].levels, table.x[0, 0]) == (("Lyon", "Nice"), 0)
    assert "'lyon' as 'Lyon'" in table.notes[0]
    assert read_matrix("x\nNICE\nMetz\n", table.columns).tolist() == [[1], [UNSEEN]]
    columns = load_content(content, case_sensitive=True).columns
    assert read_matrix("x\nNICE\nlyon\n", columns).tolist() == [[UNSEEN], [2]]


@pytest.mark.parametrize(("lower", "upper"), [("no", "No"), ("aa", "AA")])
def test_two_common_spellings_need_a_setting(load_content, lower, upper):
    content = format_csv(np.arange(57) % 7, y=[upper] * 30 + [lower] * 7 + ["Yes"] * 20)
    with pytest.raises(InputError, match=rf"'y' has both '{upper}'.*'{lower}'.*data\.case_sens"):
        load_content(content)
    assert load_content(content, case_sensitive=False).classes == (upper, "Yes")
    assert load_content(content, case_sensitive=True).classes == (upper, "Yes", lower)


def test_a_column_name_matches_in_another_case_if_only_one_does(load_content, read_matrix):
    table = load_content("price,Y\n1,1\n2,4\n3,9\n")
    assert table.target == "Y"
    assert read_matrix("PRICE,z\n5,6\n", table.columns).tolist() == [[5]]
    assert read_matrix("PRICE,price\n5,6\n", table.columns).tolist() == [[6]]
    with pytest.raises(InputError, match="needs: 'price'"):
        read_matrix("PRICE,Price\n5,6\n", table.columns)


def test_distinct_codes_stay_distinct(load_content, read_matrix):
    table = load_content(format_csv([10**17, 10**17 + 1, 10**17 + 2] * 4))
    assert table.x[:, 0].tolist() == [0, 1, 2] * 4
    assert read_matrix(f"x\n{10**17 + 2}\n{10**17 + 3}\n", table.columns).tolist() == [
        [2],
        [UNSEEN],
    ]
    columns = load_content(format_csv(["345", "345.0", "345.1"]), categorical=["x"]).columns
    assert columns[0].levels == ("345", "345.0", "345.1")
    assert read_matrix("x\n345.0\n345\n", columns).tolist() == [[1], [0]]


@pytest.mark.parametrize(
    ("positive", "negative"), [("Positive", "Negative"), ("+ve", "-ve"), ("fire", "not fire")]
)
def test_the_affirmative_class_is_positive_even_if_more_common(load_content, positive, negative):
    table = load_content(format_csv([1, 5, 2], y=[positive, negative, positive]))
    assert table.classes[table.positive] == positive


def test_escaped_formulas_are_read_back_as_the_same_level(load_content, tmp_path):
    frame = pd.DataFrame({"=x": ["+A", "B", "+A"], "y": ["-ve", "+ve", "-ve"]})
    write_csv([frame], tmp_path / "out.csv")
    original = load_content(frame.to_csv(index=False))
    reread = load_content((tmp_path / "out.csv").read_text())
    assert (reread.columns, reread.classes) == (original.columns, ("+ve", "-ve"))
    assert parse_frame(pd.read_csv(tmp_path / "out.csv"), original.columns).tolist() == [
        [0],
        [1],
        [0],
    ]
