"""Progress, and the hints that the commands print."""

import itertools
import sys
from pathlib import Path

import numba
import pytest

from fitpath.cli import terminal
from fitpath.cli.parser import parse_arguments
from fitpath.progress import PERCENT, create_counter
from fitpath.settings.defaults import PACKAGED_CONFIG_DIRECTORY


def report_progress(monkeypatch, total):
    """Twenty-five calls, a second apart."""
    monkeypatch.setattr(terminal.time, "monotonic", itertools.count(1).__next__)
    with terminal.open_progress_bar() as progress:
        for completed in range(25):
            progress("steps", completed, total)


def test_a_log_file_gets_a_few_whole_lines(monkeypatch, capsys):
    report_progress(monkeypatch, 1000)
    assert capsys.readouterr().err == "steps: 10 of 1,000\nsteps: 20 of 1,000\n"


def test_a_counter_shows_a_percentage(monkeypatch, capsys):
    monkeypatch.setattr(terminal.time, "monotonic", itertools.count(1, 10).__next__)
    with terminal.open_progress_bar() as progress:
        count_rows = create_counter(progress, "summing rows", 5000)
        for row_count in (1000, 1500, 2500):
            count_rows(row_count)
    assert capsys.readouterr().err == "summing rows: 50%\nsumming rows: 100%\n"


def test_compilation_is_announced_once(capsys):
    increment = numba.njit(lambda x: x + 1)
    for expected in (f"{terminal.COMPILATION_NOTICE}\n", ""):
        with terminal.announce_compilation():
            assert (increment(1), increment(1.5)) == (2, 2.5)  # two signatures
        assert capsys.readouterr().err == expected


@pytest.mark.parametrize(
    ("total", "expected"),
    [(1000, "| 2/1,000 [00:00]"), (0, "steps: 2"), (PERCENT, "steps:   2%|")],
)
def test_a_terminal_gets_a_bar_that_is_cleared(monkeypatch, capsys, total, expected):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    report_progress(monkeypatch, total)
    stderr = capsys.readouterr().err
    assert expected in stderr and "\n" not in stderr and stderr.endswith(" \r")


def test_the_program_name_works_where_the_environment_is_not_activated(monkeypatch, tmp_path):
    program_path = Path(sys.executable).with_name("fitpath")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert Path(terminal.get_program_name().strip("'")) == program_path
    monkeypatch.setenv("PATH", str(program_path.parent))
    assert terminal.get_program_name() == "fitpath"


def test_a_forgotten_command_is_supplied(capsys):
    with pytest.raises(SystemExit):
        parse_arguments(["model=lasso"], PACKAGED_CONFIG_DIRECTORY)
    assert "fitpath train model=lasso" in capsys.readouterr().err
