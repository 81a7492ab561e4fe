import csv
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fitpath.inference.errors import InputError
from fitpath.reading import write


@pytest.fixture(params=[dict, pd.DataFrame])
def write_and_read(request, tmp_path):
    def write_and_read(*blocks):
        blocks = [request.param(block) for block in blocks]
        write.write_csv(blocks, tmp_path / "out.csv")
        with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
            return list(csv.reader(file))

    return write_and_read


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(values=st.lists(st.floats(), min_size=1))
def test_floats_keep_every_digit(write_and_read, values):
    cells = [cell for (cell,) in write_and_read({"x": np.array(values)})[1:]]
    assert [cell == "" for cell in cells] == np.isnan(values).tolist()
    assert_array_equal([float(cell or "nan") for cell in cells], values)


def test_formulas_stay_text_and_numbers_stay_numbers(write_and_read):
    formulas = ["=SUM(A1)", "+cmd", "-2+3", "@a", "\t=1", '=a,"b"']
    non_formulas = ["-1.5", "-1,5", "-1e-3", "+5%", "-", "가격", 'a,"b"\nc', "x^2"]
    rows = write_and_read({"=x": formulas + non_formulas})
    assert [cell for (cell,) in rows] == [f"'{c}" for c in ["=x", *formulas]] + non_formulas


def test_frames_of_any_type_in_blocks(write_and_read):
    frame = pd.DataFrame(
        {
            "n": pd.array([2**60 + 1, None], "Int64"),
            "ok": [True, False],
            "c": pd.Categorical(["=a", None]),
            "any": [1, "b"],
            "day": pd.to_datetime(["2024-01-02 03:04", None]),
        }
    )
    assert write_and_read(frame[:1], frame[1:]) == [
        list(frame),
        [str(2**60 + 1), "True", "'=a", "1", "2024-01-02 03:04:00"],
        ["", "False", "", "b", ""],
    ]


def test_a_failure_leaves_the_old_file(tmp_path):
    def blocks():
        yield {"x": [1]}
        raise InputError("a bad row")

    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(InputError, match="a bad row"):
        write.write_csv(blocks(), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
    with pytest.raises(InputError, match="Cannot write"):
        write.write_csv([{"x": [1]}], tmp_path / "absent" / "out.csv")


def test_replacing_a_file_keeps_its_mode_and_a_descriptor_is_appended_to(tmp_path):
    path = tmp_path / "out.csv"
    path.touch(0o600)
    write.write_csv([{"x": [1], "y": ["a"]}], path)
    assert path.stat().st_mode & 0o777 == 0o600
    with path.open("ab") as file:
        write.write_csv([{"x": [2], "y": ["b"]}], f"/dev/fd/{file.fileno()}")
    assert path.read_text() == "x,y\n1,a\nx,y\n2,b\n"


def test_writing_and_fingerprinting_import_neither_pandas_nor_torch(tmp_path):
    code = (
        "import sys, numpy; from fitpath.reading import digest, write;"
        "write.write_csv([{'x': [1.5], 'y': numpy.array(['a']), 'z': numpy.ones(1)}], 'a.csv');"
        "digest.compute_fingerprint(digest.TableSettings(path='a.csv', target='y'));"
        "assert not {'pandas', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
