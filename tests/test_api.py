"""`fitpath.run`, as a notebook calls it."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hydra import compose, initialize

import fitpath


@pytest.fixture(autouse=True)
def use_bench_directory(bench, monkeypatch):
    monkeypatch.chdir(bench.directory)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


def test_a_data_frame_gives_a_tracked_run(bench):
    x = np.linspace(0, 1, 40)
    frame = pd.DataFrame({"크기": x, "2024": 3 * x + 1})
    overrides = {"model": "ols", "training": "exact", "data.target": "2024"}
    with initialize(version_base="1.3"):
        result, run_id = fitpath.run(overrides, data=frame)
        assert compose(overrides=["+a=1"]).a == 1  # the caller's own Hydra is intact
    assert result.coefficients.values[:, 0] == pytest.approx([1, 3])
    run = bench.client.get_run(run_id)
    assert run.info.status == "FINISHED" and run.data.metrics.items() >= result.metrics.items()


def test_bad_input_raises(bench):
    with pytest.raises(fitpath.InputError, match="folds"):
        fitpath.run("validation.folds=1000")
    assert [run.info.status for run in bench.search_runs()] == ["FAILED"]
    with pytest.raises(fitpath.InputError, match="fitpath train -m"):
        fitpath.run(["experiment=degree"])


def test_the_text_of_a_mapping_stays_text(bench):
    weights = {"a,b": 2, "1e3": 3, "token": 4, "${y}": 5, "예 : 1": 6}
    labels = np.repeat(list(weights), 10)
    grades = pd.Categorical(np.arange(50) % 3, [2, 0, 1], ordered=True)
    frame = pd.DataFrame({"???": np.arange(50.0), "x": grades, "${x}": labels})
    overrides = {
        "model": "logistic",
        "model.lam": 1,
        "training": "exact",
        "model.class_weight": weights,
        "data.target": "${x}",
        "data.drop": frame.columns[:1],
        "hydra.job.env_set.FITPATH_TEST_VARIABLE": "1",
    }
    result, run_id = fitpath.run(overrides, data=frame)
    assert (result.table.target, set(result.table.classes)) == ("${x}", set(weights))
    assert [column.name for column in result.table.columns] == ["x"]
    assert (result.model.columns[0].levels, result.model.columns[0].ordered) == (tuple("201"), True)
    assert bench.client.get_run(run_id).data.params["model.class_weight"] == str(weights)
    assert "FITPATH_TEST_VARIABLE" not in os.environ


def test_generated_data_that_exceeds_the_memory_is_refused():
    with pytest.raises(fitpath.InputError, match=r"100,000,000,400 rows .* data\.n_train"):
        fitpath.run("data.n_train=100000000000")


def test_the_training_modules_import_neither_pandas_nor_arrow():
    """They would slow each run, and Arrow's thread would make the forkserver unsafe."""
    script = (
        "import sys; from fitpath.jobs.execute import TRAINING_MODULES; "
        "list(map(__import__, TRAINING_MODULES)); "
        "assert not {'pandas', 'pyarrow'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
