"""An export reads a cell as `predict` does, or raises an error."""

import re
from dataclasses import replace
from datetime import date, datetime, time

import numpy as np
import pyarrow as pa
import pytest

from fitpath.export.description import Description, Output
from fitpath.export.features import RawRow
from fitpath.export.graph import list_variables
from fitpath.inference.columns import Column
from fitpath.inference.dates import TIME_OF_DAY_FORMAT
from fitpath.inference.parse import parse_cells

NUMBER = Column("x", missing=("-999", "unknown"))
COMMA_NUMBER = Column("x", decimal=",")
BOOLEAN = Column("x", "boolean")
DATE = Column("x", "date", date_format="dmy", missing=("9999-12-31",))
TIME = Column("x", "date", date_format=TIME_OF_DAY_FORMAT)
TOWN = Column("x", "category", ("New York", "École", "NA", "St.", "=a"), ignore_case=True)
CODE = Column("x", "category", ("007", "7", "2.50", "1000", "9:00", "TRUE"), missing=("-1",))


def read_cells(engine, column, cells):
    """Returns what the export of a model that echoes `column` makes of `cells`."""
    variables = list_variables(nodes := RawRow([column]).cells)
    description = Description([Output("value", nodes[0])], variables, {variables[0]: column})
    return engine.run_description(description, [{"x": cell} for cell in cells])["value"]


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        (NUMBER, [0.1 + 0.2, -1e-300, 1e300, -999.0, None, np.nan]),
        (NUMBER, [1, -999, 2**53 + 1]),
        (NUMBER, ["1", " -2.5\t", "+.5", "1.", "1E-3", "-999.0", "unknown", "", "?", "NA", None]),
        (COMMA_NUMBER, [1.234, 12.0]),
        (COMMA_NUMBER, ["1234", ""]),
        (BOOLEAN, [True, False, None]),
        (BOOLEAN, ["Yes", "n", "TRUE", "0", "1.0", "N/A"]),
        (DATE, [date(2024, 2, 29), date(1931, 1, 2), date(9999, 12, 31), None]),
        (DATE, [datetime(2024, 1, 2, 3, 4, 5, 678901), datetime(1969, 12, 31, 23, 59, 59, 999999)]),
        (DATE, ["2024-01-02", "2024-01-02T03:04", "2024-01-02 03:04:05.5", "", "NaT"]),
        (TIME, ["09:30", "23:59:59.25", ""]),
        (TIME, [time(9, 30), None]),
        (TOWN, ["New York", " new  york. ", "ÉCOLE", "E\u0301cole", "NA", "st", "'=a", "b", "?"]),
        (replace(TOWN, ignore_case=False), ["New York", "new york", "", None]),
        (CODE, ["007", "07", "7.0", "2.5", "1e3", "09:00:00", "true", "-1", "8", "x"]),
        (CODE, [7.0, 2.5, 1000.0, -1.0, 8.0]),
        (CODE, [7, -1, None]),
    ],
)
def test_a_cell_is_read_as_predict_reads_it(engine, column, cells):
    expected = parse_cells(pa.array([str(x) if type(x) is time else x for x in cells]), column)
    assert not np.isinf(expected).any()
    np.testing.assert_array_equal(np.array(read_cells(engine, column, cells), float), expected)


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        (NUMBER, ["1,234", "12%", "$5", "3 cc", "1:30", "1_000", "0x10", "inf", "1e999", np.inf]),
        (COMMA_NUMBER, ["1.234", "1,5"]),
        (BOOLEAN, ["maybe", 2]),
        (
            DATE,
            ["01/12/2017", "2023-02-30", "2024-01-02 03:04+09:00", "2024-01-02 25:00"],
        ),
        (DATE, ["2024-01-02 03:04:05Z", "2024-01-02 03:04:05.5+09", "now", 20240102]),
        (TIME, ["9:30 pm", "2024-01-02"]),
        (CODE, ["1,000", "$7"]),
    ],
)
def test_any_other_cell_is_an_error(engine, column, cells):
    for cell in cells:
        with pytest.raises(Exception, match=f"(?i){re.escape(str(cell))}"):
            read_cells(engine, column, [cell])


def test_an_absent_column_is_an_error(engine):
    with pytest.raises(Exception, match="floor area"):
        read_cells(engine, Column("floor area", "category", ("a",)), ["a"])
