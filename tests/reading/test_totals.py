import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fitpath.inference.cells import convert_series
from fitpath.reading.blocks import Block
from fitpath.reading.totals import find_subtotal_labels, find_summed_rows

SHOPS = [("a", 1, 10.5), ("a", 2, 31), ("a", 3, 12), ("b", 4, 7), ("b", 5, 25), ("c", 6, 14)]


def format_csv(rows):
    return pd.DataFrame(rows, columns=["town", "x", "y"]).to_csv(index=False)


@pytest.mark.parametrize(
    ("rows", "lines"),
    [
        ([*SHOPS, ("", 21, 99.5)], "8"),
        ([*SHOPS, ("Yhteensä", 21, 99.51), ("", "", "")], "8"),
        ([("All towns", 21, 99.5), *SHOPS], "2"),
        (
            [
                *(*SHOPS[:3], ("a Total", 6, 53.5), *SHOPS[3:5], ("b Total", 9, 32)),
                *(SHOPS[5], ("c Total", 6, 14), ("Overall total", 21, 99.5)),
            ],
            "5, 8, 10, 11",
        ),
    ],
)
def test_sums_are_skipped_in_any_language_and_named(load_content, rows, lines):
    table, clean = load_content(format_csv(rows)), load_content(format_csv(SHOPS))
    assert table.columns == clean.columns
    assert_array_equal(np.c_[table.x, table.y], np.c_[clean.x, clean.y])
    assert table.notes == (
        f"Skipped table.csv, line {lines}: a sum of other rows (data.skip_totals).",
    )
    assert load_content(format_csv(rows), skip_totals=False).y.max() > 99


def test_statistics_are_skipped_in_training_and_flagged_in_prediction(load_content, read_matrix):
    summaries = [("Total", 21, 99.5), ("Average", 3.5, 16.6), ("Median", 3.5, 13), ("Max", 6, 31)]
    table = load_content(format_csv(SHOPS + summaries))
    notes = []
    x = read_matrix(format_csv(SHOPS + summaries), table.columns, note=notes.append)
    assert (len(table), len(x)) == (6, 10)
    assert notes[0].startswith("new.csv, line 8, 9, 10, 11 may be a total")
    assert len(load_content(format_csv(SHOPS + summaries), skip_totals=False)) == 10


@pytest.mark.parametrize("label", ["Total", "Average", "Max"])
def test_a_real_row_with_such_a_label_is_kept(load_content, read_matrix, label):
    for rows in ([(label, 2, 20), *SHOPS], [*SHOPS, (label, 2, 20)]):
        table = load_content(format_csv(rows))
        x = read_matrix(format_csv(rows), table.columns)
        assert len(table) == len(x) == 7


def test_a_column_that_sums_to_nearly_zero_makes_no_row_a_total(load_content):
    rows = [(town, x - 3.4, y) for town, x, y in SHOPS]
    assert len(load_content(format_csv([*rows, ("Total", 2, 20)]))) == 7


def test_a_doubling_series_has_no_total(load_content):
    assert len(load_content(format_csv([("a", n, 2.0**n) for n in range(30)]))) == 30


@given(st.integers(0, 2**32), st.sampled_from([2, 3, 10]))
def test_a_level_named_total_is_kept(seed, values):
    rng = np.random.default_rng(seed)
    brands = convert_series(pd.Series(rng.choice(["Total", "Shell", "Summer"], 60)))
    y = rng.integers(values, size=60).astype(float)
    assert not find_summed_rows(y, find_subtotal_labels(Block([brands], np.arange(60)))).any()
