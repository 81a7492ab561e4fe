import json
from dataclasses import fields
from pathlib import Path
from typing import get_args

import pytest

from fitpath.report import marks
from fitpath.report.charts import SCHEMA, Charts

STORED_FILES = sorted((Path(__file__).parents[1] / "stored" / "charts").glob("*.json"))


def assert_contains(actual, expected):
    """Compare JSON values, allowing keys in `actual` that were added after `expected` was saved."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_contains(*pair)
    else:
        assert actual == expected


@pytest.mark.parametrize("path", STORED_FILES, ids=lambda path: path.stem)
def test_stored_charts_load_draw_and_save_under_the_same_keys(path, tmp_path):
    stored = json.loads(path.read_text())
    charts = Charts.load(path)
    charts.draw(tmp_path)
    figures = {file.stem: file.read_bytes()[:4] for file in tmp_path.iterdir()}
    assert figures == dict.fromkeys(stored["plots"], b"\x89PNG") != {}
    charts.save(tmp_path / "charts.json")
    assert_contains(json.loads((tmp_path / "charts.json").read_text()), stored)


def test_curve_saved_without_repeats_has_one():
    (path,) = (path for path in STORED_FILES if path.stem == "lasso")
    curve = Charts.load(path).curve
    assert (len(curve.val), curve.repeats) == (2, 1)


def test_schema_covers_every_mark_type_and_field():
    assert set(get_args(marks.Mark.__value__)) <= {cls for cls, _ in SCHEMA.values()}
    for cls, keys in SCHEMA.values():
        assert [key.rpartition("=")[2] for key in keys.split()] == [f.name for f in fields(cls)]
