import io
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fitpath import InputError
from fitpath.inference.parse import parse_frame
from fitpath.reading.load import build_table_from_frame, load_table, read_for_prediction
from fitpath.settings import TableSettings

LOCAL_TIMES = pd.Series(pd.date_range("2024-01-05 09:00", periods=12, freq="29D7h"))


def convert_to_days(dates):
    return ((dates - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()


def build_date_table(cells):
    return build_table_from_frame(pd.DataFrame({"d": cells}), np.arange(len(cells)))


@pytest.mark.parametrize("zone", ["Asia/Seoul", "Europe/Berlin"])
@pytest.mark.parametrize("as_text", [False, True])
def test_zoned_dates_are_parsed_in_local_time(zone, as_text):
    zoned = LOCAL_TIMES.dt.tz_localize(zone)
    table = build_date_table(zoned.astype(str) if as_text else zoned)
    assert_allclose(table.x[:, 0], convert_to_days(LOCAL_TIMES), rtol=1e-14)
    forms = [LOCAL_TIMES, zoned, zoned.astype(str)]
    if table.columns[0].zone:  # Berlin's two offsets do not name a zone
        forms += [zoned.dt.tz_convert("UTC"), zoned.dt.tz_convert("America/Lima").astype(str)]
    for form in forms:
        assert_allclose(parse_frame(pd.DataFrame({"d": form}), table.columns), table.x, rtol=1e-14)


def test_a_daylight_saving_offset_unseen_in_training_is_local_time():
    columns = build_date_table(["2024-01-05 09:00+01:00", "2024-01-06 09:00+01:00"]).columns
    summer = pd.Series(pd.to_datetime(["2024-07-01 09:00"]))
    for cells in (["2024-07-01 09:00+02:00"], summer.dt.tz_localize("Europe/Berlin")):
        assert_allclose(
            parse_frame(pd.DataFrame({"d": cells}), columns)[0], convert_to_days(summer), rtol=1e-14
        )


@pytest.mark.parametrize("full_date", ["01/01/1900", "03/15/2024"])
@pytest.mark.parametrize("first", [1970, 2015])
def test_one_four_digit_year_does_not_shift_two_digit_years(first, full_date):
    dates = pd.Series(pd.date_range(f"{first}-01-15", periods=9, freq="365D"))
    assert_allclose(
        build_date_table([*dates.dt.strftime("%m/%d/%y"), full_date]).x[:-1, 0],
        convert_to_days(dates),
    )


@given(st.integers(1940, 2030), st.integers(1, 36))
def test_two_digit_years_are_contiguous(first, span):
    dates = pd.Series(pd.date_range(f"{first}-03-14", f"{first + span}-03-14", 40)).dt.floor("D")
    assert_allclose(build_date_table(dates.dt.strftime("%d-%b-%y")).x[:, 0], convert_to_days(dates))


@pytest.mark.parametrize("date_format", ["auto", "%m/%d/%y"])
def test_birth_dates_stay_in_the_past(load_content, write_file, date_format):
    birth_dates = pd.Series(pd.date_range("1928-03-14", "2004-03-14", 30)).dt.floor("D")
    short_years, full_years = (
        pd.DataFrame({"d": birth_dates.dt.strftime(pattern), "y": range(30)}).to_csv(index=False)
        for pattern in ("%m/%d/%y", "%Y-%m-%d")
    )
    for content in (short_years, full_years):
        table = load_content(content, date_format=date_format)
        ((_, x),) = read_for_prediction(write_file(short_years, "new.csv"), table.columns)
        assert_allclose(np.c_[table.x, x].T, [convert_to_days(birth_dates)] * 2)


def test_a_pattern_does_not_apply_to_dates_in_another_format(load_content):
    table = load_content(
        "a,b,y\n19700102,14/01/1970,1\n19700103,02/01/1970,2\n", date_format="%Y%m%d"
    )
    assert table.x.tolist() == [[1, 13], [2, 1]]


def test_varied_times_of_day_are_times_and_a_few_are_labels(load_content):
    table = load_content("t,y\n06:00,1\n12:00:00,2\n6:00 PM,3\n24:00,4\n")
    assert (table.columns[0].kind, table.x[:, 0].tolist()) == ("date", [0.25, 0.5, 0.75, 1])
    assert load_content("t,y\n" + "06:00,1\n12:00,2\n" * 3).columns[0].kind == "category"


def test_interval_and_date_levels_match_their_csv_text():
    for cells in (pd.cut([1, 5, 9], 3), pd.Categorical(LOCAL_TIMES[:3].dt.floor("D"))):
        table, text = build_date_table(cells), pd.Series(cells, name="d").to_csv(index=False)
        assert_allclose(parse_frame(pd.read_csv(io.StringIO(text)), table.columns), table.x)


def test_declared_types_and_a_named_index_survive_parquet_and_frames(tmp_path):
    frame = pd.DataFrame(
        {
            "town": ["a", "b", "a"],
            "zone": pd.Categorical([30, 10, 20]),
            "wait": pd.to_timedelta([90, None, 0.5], unit="s"),
            "y": [1, 2, 4],
        }
    ).set_index("town")
    frame.to_parquet(tmp_path / "t.parquet")
    for origin in (
        {"path": str(tmp_path / "t.parquet")},
        {"source": lambda: SimpleNamespace(read=lambda: frame)},
    ):
        table = load_table(TableSettings(target="y", **origin), "auto")
        actual = pd.DataFrame(table.x, columns=[column.name for column in table.columns])
        expected = [[0, 2, 90], [1, 0, np.nan], [0, 1, 0.5]]
        assert_allclose(actual[["town", "zone", "wait"]], expected)
        assert_allclose(parse_frame(frame.reset_index(), table.columns), table.x)


@pytest.mark.parametrize(
    "periods",
    [
        ["09/2021", "10/2021", "01/2022"],
        ["Q4 2021", "Q1 2022", "q2 2022"],
        ["2021-W9", "2021-W10", "2022-W1"],
        ["2021Q4", "2022-Q1", "2022 Q2"],
        ["09", "10", "011"],
    ],
)
def test_periods_are_ordered_in_time(load_content, periods):
    rows = "".join(f"{periods[index]},{index},1\n" for index in (2, 0, 1))
    assert load_content(f"when,x,y\n{rows}", key="when").key.argsort().tolist() == [1, 2, 0]


def test_periods_are_their_first_days(load_content):
    table = load_content("when,y\nQ2 1970,1\n02/1970,2\n1970-W02,3\n")
    assert table.x[:][:, 0].tolist() == [90, 31, 4]


@pytest.mark.parametrize("pattern", ["%m.%Y", "%m%Y", "%d%m%Y"])
def test_numbers_that_end_in_the_year_are_rejected_as_times(load_content, pattern):
    months = pd.date_range("2020-01-01", periods=30, freq="MS").strftime(pattern)
    content = "when,x,y\n" + "".join(f"{month},{n % 3},{n}\n" for n, month in enumerate(months))
    with pytest.raises(InputError, match="end in the year"):
        load_content(content, key="when")
    assert (np.diff(load_content(content, key="when", date_format=pattern).key) > 0).all()


@pytest.mark.parametrize(("last", "kind"), [(29, "date"), (45, "number")])
def test_eight_digits_are_dates_if_all_are_days(load_content, last, kind):
    numbers = np.arange(20210101, 20210101 + last)
    table = load_content("n,y\n" + "".join(f"{n},{n % 7}\n" for n in numbers))
    with_gaps = "n,y\nNA,1\n0,1\n" + "".join(f"{n},2\n" for n in numbers)
    assert table.columns[0].kind == load_content(with_gaps, missing=[0]).columns[0].kind == kind
    for dtype in (int, float, str):
        reparsed = parse_frame(pd.DataFrame({"n": numbers.astype(dtype)}), table.columns)
        assert (reparsed == table.x[:]).all()


@pytest.mark.parametrize("periods", [("spring", "autumn"), ("Q4 21", "Q1 22"), ("T-2", "T-1")])
def test_text_of_unknown_order_is_rejected_as_a_time(load_content, periods):
    content = "when,x,y\n{},1,1\n{},2,2\n".format(*periods)
    with pytest.raises(InputError, match=r"'when' contains text .* order in time is not known"):
        load_content(content, key="when")
    assert len(set(load_content(content, key="when", grouped=True).key)) == 2
