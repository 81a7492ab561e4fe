import textwrap

import pytest

from fitpath.config.sources import ConfigSources
from fitpath.jobs.plan import build_plan


class Project:
    """A user's working directory, with the table t.csv."""

    table = ("data=table", "data.path=t.csv", "data.target=y")

    def __init__(self, directory):
        self.directory = directory
        self.write_file("t.csv", "x,y\n1,2\n")

    def write_file(self, name, text):
        (path := self.directory / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def build_plan(self, *arguments, multirun=False, **sources):
        return build_plan(arguments, ConfigSources.find(**sources), multirun)

    def build_job(self, *arguments, **sources):
        return self.build_plan(*arguments, **sources).jobs[0]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # restores sys.path, which planning extends
    return Project(tmp_path)
