"""Runs give the metrics that release 0.1.0 recorded for the same overrides."""

import json
from pathlib import Path

import pytest

from fitpath.config.sources import ConfigSources
from fitpath.experiment.run import load_run_table, run_experiment
from fitpath.jobs.plan import build_plan

STORED = Path(__file__).parent
RECORDS = json.loads((STORED / "metrics.json").read_text())
# The metrics that a later fix has changed on purpose, each with its reason.
CHANGES = json.loads((STORED / "changed_metrics.json").read_text())


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record["overrides"])
def test_a_run_gives_its_recorded_metrics(record, monkeypatch):
    monkeypatch.chdir(STORED)
    monkeypatch.syspath_prepend(STORED / "models" / "format2" / "module")
    # These restore 0.1.0's defaults, as the changelog says.
    overrides = [*record["overrides"].split(), "validation.refit=false"]
    overrides += [] if "data=table" in overrides else ["data.clip=false"]
    plan = build_plan(overrides, ConfigSources.find(), multirun=False)
    settings = plan.jobs[0].build_settings()
    result = run_experiment(settings, load_run_table(settings))
    assert result.status == record["status"]
    expected = record["metrics"] | CHANGES.get(record["overrides"], {}).get("metrics", {})
    # The absolute tolerance is for duality gaps, which are rounding error.
    metrics = {name: result.metrics.get(name) for name in record["metrics"]}
    assert metrics == pytest.approx(expected, rel=1e-7, abs=1e-9)
