import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitpath.report import axes
from fitpath.report.downsampling import downsample_curve, find_false_minimum, sample_points
from fitpath.report.text import format_number, format_table, shorten_name
from fitpath.selection.curve import Curve


@given(st.lists(st.floats(), max_size=4))
def test_any_values_get_an_axis_with_distinct_ticks(values):
    for axis in (axes.build_linear_axis("", values), axes.build_log_axis("", values)):
        assert -np.inf < axis.start < axis.end < np.inf
        assert 1 <= len(axis.ticks) == len(set(axis.tick_labels)) <= 10


@pytest.mark.parametrize(
    ("axis", "tick_labels"),
    [
        (axes.build_linear_axis("", 0, 1), "0.0 0.2 0.4 0.6 0.8 1.0"),
        (axes.build_linear_axis("", 2000, 2020), "2000 2005 2010 2015 2020"),
        (axes.build_linear_axis("", 1, 3, integer_ticks=True), "1 2 3"),
        (axes.build_linear_axis("", 0, 45_000), "0 10,000 20,000 30,000 40,000"),
        (axes.build_log_axis("", 1, 20), "1 2 5 10 20"),
        (axes.build_log_axis("", 1e-6, 1e-3), "10⁻⁶ 10⁻⁵ 10⁻⁴ 10⁻³"),
    ],
)
def test_ticks_are_round(axis, tick_labels):
    assert axis.tick_labels == tick_labels.split()


@pytest.mark.parametrize(
    ("first", "last", "tick_labels"),
    [
        ("2017-12-01", "2018-11-30", "2018-01 2018-05 2018-09"),
        ("2018-02-10", "2019-11-20", "2018-07 2019-01 2019-07"),
        ("2018-03-06", "2018-04-27", "2018-03-05 2018-04-02"),
        ("2018-03-03", "2018-03-21", "2018-03-05 2018-03-12 2018-03-19"),  # Mondays
    ],
)
def test_a_narrow_date_axis_has_two_or_three_ticks(first, last, tick_labels):
    days = np.array([first, last], "datetime64[D]").astype(float)
    assert axes.build_date_axis("", days, max_ticks=3).tick_labels == tick_labels.split()


def test_zero_has_a_tick_on_a_log_axis():
    axis, coordinates = axes.build_parameter_axis("", np.array([0, 0.01, 1, 100]))
    assert axis.is_log
    assert (axis.tick_labels[0], axis.ticks[0]) == ("0", coordinates[0])
    assert axis.start < coordinates[0] < 0.01


def test_score_axis_resolves_the_best_scores_despite_outliers():
    assert axes.build_score_axis("rmse", [0.3, 2600], [1e-14]).is_log
    assert axes.build_score_axis("rmse", [0.3, 2600], [1e-14]).start > 1e-3
    assert axes.build_score_axis("r2", [0.9, -1e9]).start > -1


def test_point_sample_includes_outliers():
    x, y = np.random.default_rng(0).normal(size=(2, 1_000_000))
    x[123], y[999_999] = 40, -np.inf
    indices = sample_points(
        x, y, axes.build_linear_axis("", x), axes.build_linear_axis("", -20, 20)
    )
    assert len(indices) < 3000
    assert {123, 999_999} <= set(indices)


def test_downsampled_curve_includes_extrema_and_chosen_step():
    steps = np.arange(1.0, 100_001)
    val = np.interp(steps, [1, 1551, 4000, 19_283, 100_000], [9, 5, 6, 1, 3])
    val[77_776] = 50
    curve = downsample_curve(
        Curve("step", steps, "rmse", 1 / steps[None], val[None], -steps, 19_282)
    )
    assert len(curve.positions) < 450
    assert {1, 1551, 5000, 19_283, 77_777, 100_000} <= set(curve.positions)
    assert curve.positions[curve.chosen] == 19_283 == -curve.test[curve.chosen]
    assert curve.positions[find_false_minimum(curve, curve.val[0])] == 1551


def test_numbers_and_names_are_shortened():
    values = [0.21623, 174523.7, 3e-9, 0, np.nan]
    assert [format_number(v) for v in values] == ["0.2162", "174,524", "3.000e-09", "0", ""]
    assert shorten_name("two\nlines\x1b") == "two lines"
    assert shorten_name("a very long name that ends in 17", 15) == "a very lo…in 17"


def test_columns_align_after_wide_characters():
    assert format_table([["가격", "1"], ["x", "22"]]) == ["가격   1", "x     22"]


def test_combining_marks_have_no_width_and_numeric_text_is_unchanged():
    rows = [["e\u0301", "007"], ["xy", "1e3"]]
    assert format_table(rows) == ["e\u0301   007", "xy  1e3"]


def test_a_number_that_rounds_up_keeps_its_digits():
    assert [format_number(x) for x in (0.99999, 1, 99.999, 0.9999)] == [
        "1.000",
        "1.000",
        "100.0",
        "0.9999",
    ]
