import io
import json
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fitpath.inference import text
from fitpath.inference.columns import UNSEEN, Column
from fitpath.inference.errors import InputError
from fitpath.inference.parse import parse_frame

NAN = np.nan


def parse_column(cells, **fields):
    return parse_frame(pd.DataFrame({"c": cells}), [Column("c", **fields)])[:, 0]


def count_days(*parts):
    return (datetime(*parts) - datetime(1970, 1, 1)).total_seconds() / 86_400


@pytest.mark.parametrize(
    ("cell", "decimal", "value"),
    [
        ("1,234.5", ".", 1234.5),
        ("1.234,5", ",", 1234.5),
        ("1\N{NO-BREAK SPACE}234,5", ",", 1234.5),
        ("1'234'567", ".", 1234567),
        ("12,34,567", ".", 1234567),
        ("3504.", ".", 3504),
        (",5", ",", 0.5),
        ("1,5E-3", ",", 0.0015),
        ("-$1,200", ".", -1200),
        ("12,5 €", ",", 12.5),
        ("(12)", ".", -12),
        ("$   1,200.00", ".", 1200),
        ("$ -", ".", 0),
        ("CHF 1'200", ".", 1200),
        ("-12,5 EUR", ",", -12.5),
        ("12-", ".", -12),
        ("\N{MINUS SIGN}3", ".", -3),
        ("7.1%", ".", 0.071),
        ("\N{FULLWIDTH DIGIT THREE}", ".", 3),
    ],
)
def test_formatted_numbers_are_parsed(cell, decimal, value):
    assert parse_column([cell], decimal=decimal) == [value]


@pytest.mark.parametrize(
    "cell",
    ["14.6 9", "1,23", "0,123", "1.2.3", "1_000", "0x1A", "inf", "1e999", "(1", "10²", "$", "USD1"],
)
def test_malformed_numbers_are_rejected(cell):
    with pytest.raises(InputError, match="Row 2, column 'c'"):
        parse_column(["1", cell])


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_floats_round_trip_with_both_decimal_marks(values):
    texts = [repr(value) for value in values]
    assert_array_equal(parse_column(texts), values)
    assert_array_equal(parse_column([w.replace(".", ",") for w in texts], decimal=","), values)
    assert [text.parse_number(cell) for cell in texts] == values


@pytest.mark.parametrize(
    ("pattern", "date_format"),
    [
        ("%Y-%m-%d", ""),
        ("%Y/%m/%d", ""),
        ("%Y. %m. %d.", ""),
        ("%Y년 %m월 %d일", ""),
        ("%B %d, %Y", ""),
        ("%a, %d %b %Y", ""),
        ("%d-%b-%y", ""),
        ("%d.%m.%Y", "dmy"),
        ("%m/%d/%y", "mdy"),
        ("%Y%m%d", "%Y%m%d"),
    ],
)
@given(day=st.dates(date(1970, 1, 1), date(2060, 1, 1)))
def test_dates_in_many_formats(day, pattern, date_format):
    actual = parse_column([day.strftime(pattern)], kind="date", date_format=date_format)
    assert actual == [(day - date(1970, 1, 1)).days]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-01 18:30",
        "2024-03-01T18:30:00Z",
        "2024-03-02T03:30:00+09:00",
        "2024-03-01T15:00:00-03:30",
        "1/3/2024 6:30 PM",
        "2024. 3. 1. 오후 6:30:00",
        pd.Period("2024-03-01 18:30"),
        datetime(2024, 3, 1, 18, 30),
        pd.Timestamp("2024-03-02 03:30", tz="Asia/Seoul"),
    ],
)
def test_one_timestamp_in_many_formats(cell):
    actual = parse_column([cell, None], kind="date", date_format="dmy", zone="UTC")
    assert_array_equal(actual, [count_days(2024, 3, 1, 18, 30), NAN])


@pytest.mark.parametrize("cell", ["2023-02-29", "01/02/2024", "soon", 45000])
def test_impossible_and_unordered_dates_are_rejected(cell):
    with pytest.raises(InputError, match="is not a date"):
        parse_column([cell], kind="date")


@pytest.mark.parametrize(
    "cells",
    [
        [1.0, 0.0, NAN],
        [" 1", "0 ", "?"],
        [True, False, None],
        pd.array([1, 0, None], "Int64"),
        pd.array([True, False, None], "boolean"),
        pd.Categorical([1, 0, None]),
        pd.Series([Decimal(1), Decimal(0), None]),
        pd.Series([1, "0", pd.NA], dtype=object),
    ],
)
@pytest.mark.parametrize("kind", ["number", "boolean"])
def test_every_dtype_is_parsed(cells, kind):
    assert_array_equal(parse_column(cells, kind=kind), [1, 0, NAN])


def test_a_float_among_text_keeps_its_value_under_a_decimal_comma():
    assert_array_equal(
        parse_column([1.395, "1.395", "2,5", NAN], decimal=","), [1.395, 1395, 2.5, NAN]
    )


def test_missing_markers_match_by_value():
    assert_array_equal(parse_column(["-200.0", "x", "3"], missing=("-200", "x")), [NAN, NAN, 3])
    assert_array_equal(parse_column([-200, 3], missing=("-200",)), [NAN, 3])


def test_a_code_matches_a_level_only_if_unambiguous():
    codes = {"kind": "category", "levels": ("007", "07", "020")}
    assert_array_equal(parse_column([" 07", "007", "20", "0020"], **codes), [1, 0, 2, UNSEEN])
    assert_array_equal(parse_column([20.0, 7.0, NAN], **codes), [2, UNSEEN, NAN])


def test_a_time_of_day_finds_its_level_in_any_spelling():
    cells = ["18:00:00", "6:00 PM", "9:00", "9:01"]
    actual = parse_column(cells, kind="category", levels=("09.00.00", "18.00.00"))
    assert_array_equal(actual, [1, 1, 0, UNSEEN])


def test_nan_takes_the_level_that_pandas_erased():
    frame = pd.read_csv(io.StringIO("c,d\nNA,1\nEU,2\n"))
    column = Column("c", "category", ("EU", "NA"))
    assert_array_equal(parse_frame(frame, [column])[:, 0], [1, 0])
    assert_array_equal(parse_column(["", None], kind="category", levels=("EU", "NA")), [NAN, 1])
    assert_array_equal(
        parse_column([None], kind="category", levels=("EU", "NA"), nan_is_missing=True), [NAN]
    )


def test_columns_are_found_by_name():
    frame = pd.DataFrame({"extra": ["x"], " b": [2], "a": [1.5], "Unnamed: 3": [3]})
    assert parse_frame(frame, [Column("a"), Column("b"), Column("3")]).tolist() == [[1.5, 2, 3]]
    assert parse_frame(frame[:0], [Column("a"), Column("extra", "category")]).shape == (0, 2)
    with pytest.raises(InputError, match=r"needs: 'extras'.*'extra'"):
        parse_frame(frame, [Column("extras")])
    with pytest.raises(InputError, match="Two columns are named 'a'"):
        parse_frame(pd.DataFrame([[1, 2]], columns=["a", "a "]), [Column("a")])


def test_a_column_round_trips_through_json():
    column = Column("가격", "category", ("a", "b"), ",", "dmy", ("-200",), True)
    assert Column.from_json(json.loads(json.dumps(column.to_json()))) == column


def test_a_stored_level_with_a_non_breaking_space_still_matches():
    column = Column("town", "category", ("San José", "San\xa0José"))
    frame = pd.DataFrame({"town": ["San\xa0José", "San José"]})
    assert parse_frame(frame, [column]).ravel().tolist() == [1, 0]


def test_a_column_of_an_older_format_gets_its_former_behavior():
    stored = {"name": "c", "kind": "category", "levels": ["Lyon"], "decimal": "", "gaps": True}
    column = Column.from_json(stored | {"date_format": "", "missing": []})
    assert column == Column("c", "category", ("Lyon",), nan_is_missing=True, zone="UTC")
    assert parse_frame(pd.DataFrame({"c": ["lyon"]}), [column]).tolist() == [[UNSEEN]]


@pytest.mark.filterwarnings("error")  # Python 3.14 warns where 3.15 raises
def test_a_pattern_with_a_day_needs_no_year():
    actual = parse_column(["31/12", "29/02"], kind="date", date_format="%d/%m")
    assert actual.tolist() == [count_days(1900, 12, 31), count_days(1900, 2, 28)]
