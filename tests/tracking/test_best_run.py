"""The terminal, the UI, the report and `predict` name the same best run."""

import re

import pandas as pd
import pytest

from fitpath import InputError
from fitpath.tracking.model_lookup import find_best_run
from fitpath.tracking.results import compare_runs, find_fitted_run_ids


def test_a_narrowed_sweep_has_one_best_run(bench, store, tmp_path):
    sweep = ("train", "-m", "model=ridge", "training=exact")
    assert (
        "degree=9"
        in find_best_run(store, bench.run(*sweep, "model.degree=1,9").run_id).info.run_name
    )
    output = bench.run(*sweep, "model.degree=1,2")
    parent = store.client.get_run(output.run_id)
    best = find_best_run(store, output.run_id)
    assert best.data.params["model.degree"] in ("1", "2")

    assert re.search(rf"Best run: +{best.info.run_id}", output.stdout)
    assert parent.data.tags["fitpath.best_run_id"] == best.info.run_id
    assert parent.data.metrics["best_val_rmse"] == best.data.metrics["val_rmse"]
    description = parent.data.tags["mlflow.note.content"]
    verdict = description.splitlines()[0]
    assert verdict.startswith("**Best: ") and f"/runs/{best.info.run_id}?" in verdict
    for text in (description, output.stdout):
        assert "Not ranked: 1 job of earlier commands." in text
    compare_runs(store, [output.run_id], tmp_path)
    for directory in (tmp_path, bench.get_artifact_path(parent)):
        run_ids = pd.read_csv(directory / "leaderboard.csv")["run_id"].tolist()
        assert len(run_ids) == 2 and run_ids[0] == best.info.run_id
    assert len(find_fitted_run_ids(store, [output.run_id])) == 3

    store.client.delete_run(best.info.run_id)
    with pytest.raises(InputError, match=f"{best.info.run_id}, was deleted"):
        find_best_run(store, output.run_id)


def test_of_tied_runs_the_newest_is_used_and_its_threshold_printed(bench, store, train):
    overrides = ("data=moons", "model=logistic", "model.degree=1", "model.lam=1", "training=exact")
    for threshold in (0.5, 0.9, 0.1, 0.2):
        run_id = train(*overrides, f"model.threshold={threshold}")
        assert find_best_run(store, "fitpath").info.run_id == run_id
    columns = pd.read_csv(bench.get_artifact_path(bench.client.get_run(run_id), "columns.csv"))
    names = columns.iloc[:2, 0]
    bench.write_file("new.csv", ",".join(names) + "\n0,0\n")
    output = bench.run("predict", "fitpath", "new.csv").stdout
    assert run_id in output and "is 0.2." in output
