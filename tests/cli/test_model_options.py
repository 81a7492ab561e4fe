"""The options that predict, evaluate and export share."""

from argparse import Namespace

import pytest

from fitpath import InputError
from fitpath.cli.model_options import check_argument_order


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_swapped_arguments_are_shown_in_the_right_order(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "new rows.csv").touch()
    check_argument_order(Namespace(command=command, run="prices", table="new rows.csv"))
    with pytest.raises(InputError, match=f"fitpath {command} prices 'new rows.csv'$"):
        check_argument_order(Namespace(command=command, run="new rows.csv", table="prices"))
