import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import PolynomialFeatures as PeerFeatures

from fitpath.features.encoding import learn_encoding
from fitpath.features.polynomial import build_polynomial_basis
from fitpath.features.sampling import subsample_rows
from fitpath.reading.builtin import load_builtin
from fitpath.reading.load import build_table_from_frame
from fitpath.settings import GeneratedSettings


def fit_encoding(columns, train=None, **options):
    frame = pd.DataFrame(columns)
    table = build_table_from_frame(frame, np.arange(len(frame)), task="regression")
    encoding = learn_encoding(table, np.arange(train or len(frame)), **options)
    return table, encoding, pd.DataFrame(encoding.apply(table.x), columns=encoding.names)


def test_gaps_get_the_training_mean_and_an_indicator():
    _, _, features = fit_encoding({"a": [1, np.nan, 3, 100], "b": [1, 2, 6, np.nan]}, train=3)
    expected = {"a": [1, 2, 3, 100], "b": [1, 2, 6, 3], "a is missing": [0, 1, 0, 0]}
    assert features.to_dict("list") == expected


def test_an_unseen_level_is_the_average_one_and_is_flagged():
    table, encoding, features = fit_encoding({"c": list("aabcz")}, train=4)
    assert features.iloc[-1].to_dict() == {"c=a": 0.5, "c=b": 0.25, "c=c": 0.25}
    assert encoding.find_outside_cells(table.x)[:, 0].tolist() == [False] * 4 + [True]


def test_a_gap_is_flagged_only_where_training_had_none():
    cells = {"a": [1, 2, None], "b": [1, None, None], "c": ["x", "y", None], "d": ["x", None, None]}
    table, encoding, _ = fit_encoding(cells, train=2)
    assert encoding.find_outside_cells(table.x).tolist() == [[False] * 4] * 2 + [
        [True, False, True, False]
    ]


def test_rare_levels_are_pooled_and_least_squares_gets_a_reference():
    column = {"c": ["a"] * 600 + ["b"] * 398 + ["y", "z"]}
    assert fit_encoding(column)[2].sum().to_dict() == {"c=a": 600, "c=b": 398, "c=(rare)": 2}
    assert fit_encoding(column, use_reference_level=True)[1].names == ("c=b", "c=(rare)")


def test_dates_give_a_trend_and_calendar_parts_but_no_powers():
    dates = pd.date_range("1969-12-01", periods=1400, freq="7h")
    table, encoding, features = fit_encoding({"when": dates})
    assert (features["when.weekday=Sun"] == (dates.day_of_week == 6)).all()
    assert (features["when.month=12"] == (dates.month == 12)).all()
    assert (features["when.hour=7"] == (dates.hour == 7)).all()
    assert max(map(len, build_polynomial_basis(encoding, table.columns, 3, True, False).terms)) == 1


def test_clipping_pulls_in_tails_but_spares_a_rare_flag():
    columns = {"a": np.arange(1001.0), "flag": np.arange(1001) == 4}
    assert fit_encoding(columns, clip_quantiles=0.005)[2].agg(
        ["min", "max"]
    ).to_numpy().tolist() == [
        [5, 0],
        [995, 1],
    ]


@given(st.integers(1, 4), st.integers(1, 5))
def test_terms_are_scikit_learns_in_order_name_and_value(inputs, degree):
    x = np.random.default_rng(0).normal(size=(6, inputs))
    table, encoding, _ = fit_encoding({f"x{j}": x[:, j] for j in range(inputs)})
    basis = build_polynomial_basis(encoding, table.columns, degree, True, center=False)
    reference = PeerFeatures(degree, include_bias=False).fit(x)
    np.testing.assert_allclose(basis(torch.tensor(x)), reference.transform(x))
    assert basis.format_term_names(encoding.names) == [
        n.replace(" ", "*") for n in reference.get_feature_names_out()
    ]


def test_a_flag_multiplies_but_has_no_powers():
    table, encoding, _ = fit_encoding({"f": [0, 1, 1], "x^2": [1, 2, 4]})
    basis = build_polynomial_basis(encoding, table.columns, 2, True, center=False)
    assert basis.format_term_names(encoding.names) == ["f", "x^2", "f*(x^2)", "(x^2)^2"]


@pytest.mark.parametrize("name", ["moons", "hastie"])
def test_generated_sets_are_scikit_learns(name):
    table = load_builtin(GeneratedSettings(name, seed=42, n_train=375, n_test=125), "auto")
    if name == "moons":
        parts = train_test_split(
            *datasets.make_moons(500, noise=0.3, random_state=42), random_state=42
        )
        x, y = np.vstack(parts[:2]), np.concatenate(parts[2:])
    else:
        x, y = datasets.make_hastie_10_2(500, random_state=42)
    assert (table.x == x).all()
    assert (np.array(table.classes)[table.y.astype(int)] == y).all()


def test_a_sample_of_rows_does_not_keep_time_with_a_panel():
    sample = subsample_rows(np.arange(9999), 5000)
    assert len(sample) == 5000 and (np.diff(sample) > 0).all()
    assert 0.45 < np.mean(sample % 2) < 0.55
