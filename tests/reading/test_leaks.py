"""Columns and test rows through which the target could leak into training."""

import numpy as np
import pandas as pd
import pytest

from fitpath.inference.errors import InputError
from fitpath.reading.identifiers import is_identifier_name

NOISE = np.random.default_rng(0).normal(size=40).round(2)
SORTED_CLASSES = np.repeat(["ill", "well"], 20)


def get_names(table):
    return [column.name for column in table.columns]


@pytest.mark.parametrize("y", [NOISE[::-1], SORTED_CLASSES], ids=["numbers", "classes"])
@pytest.mark.parametrize(("name", "numbered_name"), [("y", "y.1"), ("outcome", "outcome")])
def test_a_copy_of_the_target_is_left_out(load_content, y, name, numbered_name):
    frame = pd.DataFrame({"x": NOISE, "y": y, "copy": y})
    content = frame.to_csv(index=False, header=["x", "y", name])
    table = load_content(content)
    assert get_names(table) == ["x"]
    assert f"'{numbered_name}' (a copy of the target)" in table.notes[-1]
    assert get_names(load_content(content, features=["x", numbered_name])) == ["x", numbered_name]


@pytest.mark.parametrize("names", [["", "X"], ["", "Unnamed: 0"], ["...1", "counter"]])
def test_generated_row_numbers_and_their_copies_are_left_out(load_content, names):
    frame = pd.DataFrame({"a": range(1, 41), "b": range(1, 41), "x": NOISE, "y": SORTED_CLASSES})
    table = load_content(frame.to_csv(index=False, header=[*names, "x", "y"]))
    assert get_names(table) == ["x"]


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_another_counter_that_separates_the_classes_is_rejected(load_content, is_shuffled):
    frame = pd.DataFrame({"n": range(40), "x": NOISE, "y": SORTED_CLASSES})
    content = (frame.sample(frac=1, random_state=0) if is_shuffled else frame).to_csv(index=False)
    with pytest.raises(InputError, match=r"'n' counts the rows.*data\.drop.*data\.features"):
        load_content(content)
    assert get_names(load_content(content, features=["n", "x"])) == ["n", "x"]
    assert get_names(load_content(content, drop=["x"])) == ["n"]
    for y in (NOISE > 0.3, NOISE * 2):
        assert (
            get_names(load_content(frame.assign(x=NOISE[::-1], y=y).to_csv(index=False)))[0] == "n"
        )


def test_a_repeated_identifier_is_kept_as_a_category(load_content):
    frame = pd.DataFrame({"patient_id": np.repeat([f"P{n}" for n in range(8)], 5), "y": NOISE})
    (column,) = load_content(frame.to_csv(index=False)).columns
    assert (column.kind, len(column.levels)) == ("category", 8)
    assert list(map(is_identifier_name, [column.name, "CustomerID", "paid"])) == [True, True, False]


@pytest.mark.parametrize("labels", [("low.", "high."), ("low", "middle")])
def test_test_rows_cannot_add_a_class(load_content, write_file, labels):
    training = "x,y\n1,low\n2,high\n3,low\n"
    test_path = write_file("x,y\n1,{}\n2,{}\n".format(*labels), "test.csv")
    with pytest.raises(InputError, match=r"test\.csv, line \d, column 'y'.*no training row has"):
        load_content(training, test_path=test_path)
    content = "x,test,y\n1,0,low\n2,0,high\n3,1,middle\n"
    with pytest.raises(InputError, match=r"line 4, column 'y'.*no training row has"):
        load_content(content, test_column="test")
    test_path = write_file("x,y\n1,LOW\n2,HIGH\n", "test.csv")
    assert load_content(training, test_path=test_path).y.tolist() == [1, 0, 1, 1, 0]


def test_test_rows_cannot_change_the_kind_of_a_column(load_content):
    rows = [f"{n},0,{n * n}\n" for n in range(3)] + [f"{word},1,1\n" for word in "abcdabcd"]
    with pytest.raises(InputError, match="line 5, column 'x': 'a' is not a finite number"):
        load_content("x,test,y\n" + "".join(rows), test_column="test")
