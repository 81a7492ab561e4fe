import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fitpath.inference.errors import InputError
from fitpath.inference.parse import parse_frame
from fitpath.reading import identifiers
from fitpath.reading.load import build_table_from_frame


def format_csv(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


def get_names(table):
    return [column.name for column in table.columns]


def test_kinds_and_missing_values(load_content):
    table = load_content(
        "area,n,code,ok,day,y\nNA,NA,007,Yes,1970-01-02,1\nEU,?,07,no,,2\nNone,5,07,NA,1970-01-03,3\n"
    )
    kinds = [column.kind for column in table.columns]
    assert kinds == ["category", "number", "category", "boolean", "date"]
    assert (table.columns[0].levels, table.columns[2].levels) == (
        ("EU", "NA", "None"),
        ("007", "07"),
    )
    nan = np.nan
    assert_array_equal(table.x, [[1, nan, 0, 1, 1], [0, nan, 1, 0, nan], [2, 5, 1, nan, 2]])
    assert [reading.missing for reading in table.readings] == [0, 2, 0, 1, 1, 0]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ("Y n Y", "boolean"),
        ("T false T", "boolean"),
        ("F F F", "category"),
        ("F N T", "category"),
        ("5 20 450 " * 30 + "0450", "number"),
        ("90210 10001 " * 40 + "02134", "category"),
    ],
    ids=range(6),
)
def test_kind_of_single_letters_and_zero_padded_numbers(load_content, cells, kind):
    assert load_content(format_csv(x=cells.split(), y=1), "regression").columns[0].kind == kind


def test_numeric_levels_are_sorted_by_value(load_content):
    table = load_content("x,y\n10,1\n2.0,2\n2.0,3\n", categorical=["x"])
    assert table.columns[0].levels == ("2", "10")
    assert table.x[:, 0].tolist() == [1, 0, 0]


def test_a_date_pattern_does_not_apply_to_other_numbers(load_content):
    table = load_content("d,x,y\n19700102,201012,1\n19700103,201113,2\n", date_format="%Y%m%d")
    assert table.x.tolist() == [[1, 201012], [2, 201113]]


def test_excluded_columns_and_their_reasons(load_content):
    rows = np.arange(30)
    content = format_csv(
        RowId=rows,
        step=rows,
        paid=rows,
        store_id=rows % 3 * 5,
        who=[f"p{i}" for i in rows],
        story=[f"it was day {i} of many" for i in rows],
        mass=[f"{i} {'kg' if i % 2 else 'lb'}" for i in rows],
        same=0.1,
        blank=None,
        y=rows**2,
    )
    table = load_content(content)
    assert get_names(table) == ["step", "paid", "store_id"]
    left_out = {r.name: r.detail for r in table.readings if r.role == "left out"}
    assert left_out == {
        "RowId": "identifier",
        "who": "identifier",
        "story": "free text",
        "mass": "numbers mixed with text",
        "same": "constant",
        "blank": "empty",
    }
    assert all(name in table.notes[-1] for name in left_out)
    assert get_names(load_content(content, features=["RowId", "who", "same"])) == [
        "RowId",
        "who",
        "same",
    ]
    assert get_names(load_content(format_csv(id=rows, y=rows))) == ["id"]
    assert get_names(load_content(format_csv(id=rows, x=rows, y=rows), drop=["x"])) == ["id"]


@pytest.mark.parametrize(
    ("name", "values", "kept"),
    [
        ("Reynolds number", np.arange(30) ** 3 + 2000, True),
        ("Consumer price index", np.arange(30) * 7 + 100, True),
        ("Customer number", np.arange(30) * 7 % 30, False),
        ("Account number", np.arange(30) * 7919 + 10**7, False),
        ("Customer id", np.arange(30) ** 3, False),
    ],
)
def test_a_quantity_may_be_named_like_an_identifier(load_content, name, values, kept):
    assert (
        name in get_names(load_content(format_csv(**{name: values}, x=values % 5, y=values % 7)))
    ) == kept


@pytest.mark.parametrize("spelling", ["cafe\u0301", "caf\u00e9.", "\uff43af\u00e9"])
def test_a_rare_variant_of_a_level_joins_it(load_content, spelling):
    table = load_content(format_csv(x=[spelling, *["caf\u00e9", "tea"] * 3], y=range(7)))
    assert table.columns[0].levels == ("caf\u00e9", "tea")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("1 2 3 lost lost lost lost", r"line 5, column 'x': 'lost'.*data\.missing"),
        ("12% 13 14%", "line 3, column 'x': '13' is not in the same unit as '12%'"),
        ("$12 €13", r"line 3, column 'x': '€13' is not in the same unit as '\$12'"),
    ],
)
def test_numbers_mixed_with_words_or_other_units_are_rejected(load_content, cells, message):
    with pytest.raises(InputError, match=message):
        load_content(format_csv(x=cells.split(), y=1), "regression")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [("12% 0 0.3", [0.12, 0, 0.3]), ("$12 13", [12, 13]), ("1 a b", [0, 1, 2])],
)
def test_compatible_cells_need_no_note(load_content, cells, expected):
    table = load_content(format_csv(x=cells.split(), y=1), "regression")
    assert (table.x[:, 0].tolist(), table.notes) == (expected, ())


def test_too_many_levels_are_rejected(load_content, monkeypatch):
    monkeypatch.setattr(identifiers, "MAX_LEVELS", 3)
    with pytest.raises(InputError, match="4 levels, and the limit is 3"):
        load_content(format_csv(x=list("abcdabcd"), y=range(8)))


@pytest.mark.parametrize(
    ("cells", "task", "classes", "positive", "y"),
    [
        ("3 1 2", "auto", (), 1, [3, 1, 2]),
        ("3 1 2", "classification", (1, 2, 3), 1, [2, 0, 1]),
        ("1 1 0", "auto", (0, 1), 1, [1, 1, 0]),
        ("1 1 -1", "auto", (-1, 1), 1, [1, 1, 0]),
        ("1 2 2", "auto", (1, 2), 0, [0, 1, 1]),
        ("1 1 0", "regression", (), 1, [1, 1, 0]),
        ("01 NA 02 03", "regression", (), 1, [1, 2, 3]),
        ("Yes NA Yes No", "auto", ("No", "Yes"), 1, [1, 1, 0]),
        ("TRUE TRUE FALSE", "auto", (False, True), 1, [1, 1, 0]),
        ("bad good good", "auto", ("bad", "good"), 0, [0, 1, 1]),
        ("NA EU ? EU", "auto", ("EU", "NA"), 1, [1, 0, 0]),
    ],
)
def test_target_classes_and_positive_class(load_content, cells, task, classes, positive, y):
    table = load_content(format_csv(x=range(len(cells.split())), y=cells.split()), task)
    assert repr(table.classes) == repr(classes)
    assert (table.positive, table.y.tolist()) == (positive, y)


@pytest.mark.parametrize(
    ("cells", "settings", "message"),
    [
        ("a b c", {"task": "regression"}, "contains text"),
        ("1.5 2.5 3.5", {"task": "classification"}, "continuous"),
        ("a a a", {}, "only one class"),
        ("2024-01-01 2024-01-02 2024-01-03", {}, "contains dates"),
        ("good bad bad", {"positive": "god"}, "Did you mean 'good'"),
        ("a b c", {"positive": "a"}, "two classes"),
        ("1 2 3", {"drop": ["sise"]}, "data.drop.*Did you mean 'size'"),
        ("1 2 3", {"features": ["y"]}, "both data.target and data.features"),
        ("1 2 3", {"weight": "w"}, "line 3, column 'w': data.weight"),
        ("1 2 3", {"key": "gap"}, "line 4, column 'gap': validation.column"),
        ("1 2 3", {"test_column": "size", "test_value": "9"}, "no row has '9'"),
    ],
)
def test_invalid_roles_raise_a_specific_error(load_content, cells, settings, message):
    with pytest.raises(InputError, match=message):
        load_content(
            format_csv(size=[1, 2, 3], w=[1, -1, 1], gap=[1, 2, None], y=cells.split()), **settings
        )


def test_rows_without_a_target_are_counted_and_not_read(load_content):
    table = load_content(
        "x,w,flag,y\n1,2,0,a\n2,,0,\n3,0,1,b\n4,1,0,b\n", weight="w", test_column="flag"
    )
    assert (get_names(table), table.source_rows.tolist()) == (["x"], [1, 3, 4])
    assert (table.weight.tolist(), table.test.tolist()) == ([2, 0, 1], [False, True, False])
    assert "Dropped 1 row " in table.notes[0]


def test_the_positive_class_can_be_chosen(load_content):
    assert load_content("x,y\n1,0\n2,1\n", positive="0").positive == 0


def test_a_test_file_in_another_style_with_new_levels(load_content, write_file):
    test = write_file("y;c;x\n3;a;2,5\n", "test.csv")
    table = load_content("x,c,y\n1.5,b,1\n2,c,2\n", "regression", test_path=test)
    assert table.x.tolist() == [[1.5, 1], [2, 2], [2.5, 0]]
    assert (table.test.tolist(), table.source_rows.tolist()) == ([False, False, True], [1, 2, 1])


def test_validation_column_gives_groups_or_times(load_content):
    content = format_csv(
        who=list("bab"), n=[30, 10, 30], day=["1970-01-03", "1970-01-02", "1970-01-09"], y=[1, 2, 3]
    )
    for options, key, inputs in (
        ({"key": "who", "grouped": True}, [1, 0, 1], ["n", "day"]),
        ({"key": "who", "grouped": True, "features": ["who"]}, [1, 0, 1], ["who"]),
        ({"key": "n", "grouped": True}, [1, 0, 1], ["who", "day"]),
        ({"key": "n", "drop": ["n"]}, [30, 10, 30], ["who", "day"]),
        ({"key": "day"}, [2, 1, 8], ["who", "n", "day"]),
    ):
        table = load_content(content, **options)
        assert (table.key.tolist(), get_names(table)) == (key, inputs)


def test_an_array_is_not_copied():
    x = np.array([[1.0, np.nan], [1.0, 2.0]])
    table = build_table_from_frame(x, ["b", "a"])
    assert table.x is x
    assert (get_names(table), table.classes, table.y.tolist()) == (["x0", "x1"], ("a", "b"), [1, 0])


def test_a_frame_keeps_every_column_and_parses_identically_in_prediction():
    frame = pd.DataFrame(
        {
            "id": [0, 1, 2],
            "code": pd.Categorical([5, 3, 5]),
            "area": ["None", None, "EU"],
            "ok": [True, False, True],
            "day": pd.to_datetime([1, 2, None], unit="D"),
        }
    )
    table = build_table_from_frame(frame, pd.Series([1.5, 2, 3], name="price"), [1, 2, 0])
    expected = [[0, 1, 1, 1, 1], [1, 0, np.nan, 0, 2], [2, 1, 0, 1, np.nan]]
    assert_array_equal(table.x, expected)
    assert_array_equal(parse_frame(frame.iloc[:, ::-1], table.columns), expected)
    assert (table.target, table.classes) == ("price", ())


@pytest.mark.parametrize(
    ("x", "y", "weight", "message"),
    [
        ([[1], [np.inf]], [1, 2], None, "Row 2, column 'x0'"),
        ([[1], [2]], [1, np.nan], None, "row 2"),
        ([[1], [2]], [1], None, "shapes"),
        ([[1], [2]], [1, 2], [1, -1], "Weights"),
        ([[1], [2]], [1, 2], [0, 0], "Weights"),
        ([1, 2], [1, 2], None, "rows and columns"),
    ],
)
def test_bad_arrays_are_rejected(x, y, weight, message):
    with pytest.raises(InputError, match=message):
        build_table_from_frame(np.array(x), y, weight)


def test_a_non_breaking_space_equals_a_space(load_content):
    table = load_content("town,y\nSan José,1\nSan\xa0José,2\nBonn,3\nBonn,4\n")
    assert table.columns[0].levels == ("Bonn", "San José")


def test_a_wide_file_is_read_in_larger_blocks_and_its_note_stays_short(load_content, small_blocks):
    values = np.random.default_rng(0).integers(100, size=(30, 600))
    values[:, 2:500] = 0
    lines = [["y", *(f"x{j}" for j in range(1, 600))], *values.tolist()]
    table = load_content("".join(",".join(map(str, line)) + "\n" for line in lines))
    assert np.array_equal(table.x[:30], np.delete(values, [0, *range(2, 500)], axis=1))
    assert "'x11' (constant) and 488 more;" in table.notes[-1]
