import pytest

from fitpath.config.sources import ConfigSources
from fitpath.experiment.run import load_run_table, run_experiment
from fitpath.jobs.plan import build_plan


@pytest.fixture
def run_frame(tmp_path):
    """Runs the overrides in this process, on a data frame whose target is y."""

    def run(frame, *overrides):
        frame.to_csv(path := tmp_path / "rows.csv", index=False)
        arguments = ["data=table", f"data.path={path}", "data.target=y", *overrides]
        settings = build_plan(arguments, ConfigSources.find(), False).jobs[0].build_settings()
        return run_experiment(settings, load_run_table(settings))

    return run
