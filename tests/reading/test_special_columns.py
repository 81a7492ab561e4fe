"""data.exposure, data.frequency and data.ordinal."""

import pandas as pd
import pytest

from fitpath.inference.columns import Column
from fitpath.inference.errors import InputError
from fitpath.reading.digest import compute_digest
from fitpath.reading.load import build_table_from_frame, load_table
from fitpath.settings import TableSettings

CONTENT = "x,n,grade,y\n5,1,B10,3\n7,1,A2,0\n6,1,B9,2\n"


@pytest.mark.parametrize("settings", [{}, {"features": ["x"]}, {"features": ["x", "n"]}])
def test_exposure_stays_among_the_columns_even_if_constant(load_content, settings):
    table = load_content(CONTENT, exposure="n", **settings)
    assert table.columns[table.exposure_index] == Column("n")
    assert (table.x[:, table.exposure_index].tolist(), table.readings[1].role) == (
        [1] * 3,
        "exposure",
    )
    assert load_content(CONTENT).exposure_index is None


def test_frequency_is_neither_an_input_nor_a_weight(load_content):
    table = load_content("x,n,y\n5,3,1\n7,0,2\n6,2,4\n", frequency="n")
    assert (table.frequency.tolist(), table.frequency.dtype.kind) == ([3, 0, 2], "i")
    assert (table.columns, table.weight.tolist()) == ((Column("x"),), [1, 1, 1])


@pytest.mark.parametrize(
    ("key", "cell"),
    [("exposure", "0"), ("exposure", ""), ("frequency", "1.5"), ("frequency", "-1")],
)
def test_invalid_exposures_and_frequencies_are_located(load_content, key, cell):
    with pytest.raises(InputError, match=rf"line 3, column 'n': data\.{key} needs"):
        load_content(f"x,n,y\n5,1,1\n7,{cell},2\n6,2,4\n", **{key: "n"})


@pytest.mark.parametrize(
    ("order", "levels", "codes"),
    [
        (["B9", "C1", "B10", "A2"], ("B9", "C1", "B10", "A2"), [2, 3, 0]),
        ("sorted", ("A2", "B9", "B10"), [2, 0, 1]),
    ],
)
def test_ordinal_levels_have_the_given_order(load_content, read_matrix, order, levels, codes):
    table = load_content(CONTENT, ordinal={"grade": order})
    column = table.columns[1]
    assert (column.kind, column.levels, column.ordered) == ("category", levels, True)
    assert table.x[:, 1].tolist() == read_matrix(CONTENT, table.columns)[:, 1].tolist() == codes
    assert Column.from_json(column.to_json()) == column


def test_numbers_can_be_ordinal_levels(load_content):
    assert load_content(CONTENT, ordinal={"x": [7, 6, 5]}).x[:, 0].tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    ("ordinal", "message"),
    [
        ({"grade": ["A2", "B9"]}, "'grade' lacks the level 'B10'"),
        ({"grade": ["A2", "A2"]}, "data.ordinal.grade"),
        ({"grade": "ascending"}, "data.ordinal.grade"),
        ({"grades": "sorted"}, "Did you mean 'grade'"),
        ({"y": "sorted"}, "both data.ordinal and data.target"),
    ],
)
def test_invalid_orders_are_rejected(load_content, ordinal, message):
    with pytest.raises(InputError, match=message):
        load_content(CONTENT, ordinal=ordinal)


@pytest.mark.parametrize("container", ["parquet", "partitioned", "feather", "stata"])
def test_a_declared_order_applies_unless_a_key_overrides_it(tmp_path, container):
    order = ("low", "unused", "middle", "high")
    cells = pd.Categorical(["high", "low", "middle"] * 2, order, ordered=True)
    frame = pd.DataFrame({"a": cells, "b": cells.as_unordered(), "y": [3, 0, 2, 4, 1, 2]})
    path = tmp_path / "table"
    if container == "partitioned":
        frame.assign(part=[0, 0, 0, 1, 1, 1]).to_parquet(path, partition_cols=["part"])
    elif container == "parquet":
        frame.rename_axis("id").to_parquet(path, row_group_size=2)
    else:
        getattr(frame, f"to_{container}")(path)

    def load(**keys):
        settings = TableSettings(path=str(path), target="y", features=["a", "b"], **keys)
        return load_table(settings, "auto")

    table = load()
    assert [column.ordered for column in table.columns] == [container != "stata", False]
    if container != "stata":
        assert (table.columns[0].levels, table.x[:, 0].tolist()) == (order, [3, 0, 2] * 2)
    assert load(ordinal={"a": "sorted"}).columns[0].levels == ("high", "low", "middle")
    assert not load(categorical=["a"]).columns[0].ordered


def test_an_ordered_pandas_categorical_is_ordinal():
    cells = pd.Categorical(["high", "low", "high"], ["low", "middle", "high"], ordered=True)
    frame = pd.DataFrame(
        {"a": cells, "b": cells.as_unordered(), "c": pd.cut([9, 1, 12], [0, 5, 20])}
    )
    table = build_table_from_frame(frame, [1, 2, 3])
    assert [column.ordered for column in table.columns] == [True, False, True]
    assert table.x.tolist() == [[2, 0, 1], [0, 1, 0], [2, 0, 1]]
    reordered = frame.assign(a=cells.reorder_categories(["high", "middle", "low"]))
    assert compute_digest([reordered]) != compute_digest([frame])
