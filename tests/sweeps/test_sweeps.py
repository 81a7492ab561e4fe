"""Sweeps, through the real command."""

import csv
import os
import signal
import sqlite3
from collections import Counter
from contextlib import closing

import pandas as pd
import pytest

GRID = ("data=diabetes", "model=ridge,lasso,adaboost", "-m", "model.degree=1,2", "training=exact")


@pytest.fixture(scope="module")
def finished_sweep(make_bench):
    bench = make_bench()
    completed = bench.run("train", *GRID)
    return (
        bench,
        completed,
        bench.client.get_run(completed.run_id),
        bench.search_child_runs(completed.run_id),
    )


def collect_scores(runs):
    return {run.info.run_name: run.data.metrics["val_rmse"] for run in runs}


def count_statuses(runs):
    return Counter(run.info.status for run in runs)


def test_duplicates_are_removed_and_children_named_by_what_varies(finished_sweep):
    _, completed, parent, children = finished_sweep
    names = [
        f"{model} on diabetes, degree={degree}" for model in ("ridge", "lasso") for degree in (1, 2)
    ]
    assert [run.info.run_name for run in children] == [*names, "adaboost on diabetes"]
    assert parent.info.run_name == "sweep of model, model.degree on diabetes, training=exact"
    assert count_statuses([parent, *children]) == {"FINISHED": 6}
    assert len({run.data.tags["fitpath.split_digest"] for run in children}) == 1
    assert "Sweep of 5 jobs (1 duplicate removed)" in completed.stdout


def test_the_parent_has_the_leaderboard_and_the_best_run(finished_sweep):
    bench, completed, parent, children = finished_sweep
    best = min(children, key=lambda run: run.data.metrics["val_rmse"])
    assert parent.data.tags["fitpath.best_run_id"] == best.info.run_id
    assert f"Best: {best.info.run_name}" in completed.stdout
    assert "predicting y, differing in model, model.degree" in completed.stdout
    with bench.get_artifact_path(parent, "leaderboard.csv").open() as file:
        assert next(csv.DictReader(file))["run_id"] == best.info.run_id
    assert bench.get_artifact_path(parent, "report.html").exists()
    assert list(bench.get_artifact_path(parent, "figures").glob("*.png"))
    assert list(bench.get_artifact_path(best, "figures").glob("*.png"))


def test_figures_are_drawn_on_demand(finished_sweep):
    bench, _, _, children = finished_sweep
    run = next(run for run in children if not bench.get_artifact_path(run, "figures").exists())
    bench.run("figures", run.info.run_id, "-o", "drawn")
    logged = {file.name for file in bench.get_artifact_path(run, "figures").iterdir()}
    assert logged and logged == {f.name for f in (bench.directory / "drawn").rglob("*.png")}


def test_compare_gives_the_same_leaderboard(finished_sweep):
    bench, completed, _, _ = finished_sweep
    leaderboard = bench.run("compare").stdout.partition("\nReport:")[0]
    assert leaderboard in completed.stdout
    assert (bench.directory / "comparison" / "report.html").exists()


def test_predict_takes_the_best_run(finished_sweep):
    bench, _, parent, _ = finished_sweep
    columns = pd.read_csv(bench.get_artifact_path(finished_sweep[3][0], "coefficients.csv"))[
        "term"
    ][1:]
    pd.DataFrame(1, index=[0], columns=columns).to_csv(bench.directory / "new.csv", index=False)
    assert (
        parent.data.tags["fitpath.best_run_id"] in bench.run("predict", "fitpath", "new.csv").stdout
    )


@pytest.mark.long
def test_a_wider_sweep_resumes_and_force_starts_a_new_one(finished_sweep, bench):
    grid = ("data=diabetes", "-m", "model=ridge,lasso", "training=exact")
    first = bench.run("train", *grid, "model.degree=1")
    wider = bench.run("train", *grid, "model.degree=1", "model=ridge,lasso,ols")
    assert wider.run_id == first.run_id and "2 already finished, 1 to run" in wider.stdout
    assert count_statuses(bench.search_child_runs(first.run_id)) == {"FINISHED": 3}
    forced = bench.run("train", *grid, "sweep.force=true", "sweep.n_jobs=2")
    serial = collect_scores(finished_sweep[3])
    assert collect_scores(bench.search_child_runs(forced.run_id)) == pytest.approx(
        {name: serial[f"{name}, degree=1"] for name in ("ridge on diabetes", "lasso on diabetes")},
        rel=1e-12,
    )


@pytest.mark.long
def test_failed_jobs_are_listed_and_the_others_run(bench, add_net):
    arguments = (*add_net(bench), "model.failure_mode=crash,bug,none", "sweep.n_jobs=2")
    completed = bench.run("train", "-m", *arguments, expect_failure=True)
    assert "failure_mode=crash: Its worker process died" in completed.stderr
    assert "failure_mode=bug: ZeroDivisionError: a bug of the user's" in completed.stderr
    crash, bug, succeeded = bench.search_child_runs(completed.run_id)
    assert [run.info.status for run in (crash, bug, succeeded)] == ["FAILED", "FAILED", "FINISHED"]
    assert "nets.py" in bench.get_artifact_path(bug, "traceback.txt").read_text()
    # The user's class travels with the model.
    (bench.directory / "nets.py").unlink()
    bench.write_file("new.csv", "x\n0.5\n")
    assert succeeded.info.run_id in bench.run("predict", completed.run_id, "new.csv").stdout


@pytest.mark.parametrize("workers", [pytest.param(1, marks=pytest.mark.slow), 2])
@pytest.mark.long
def test_an_interrupted_sweep_resumes(bench, add_net, workers):
    arguments = ("train", "-m", *add_net(bench), "model.failure_mode=none,hang")
    hold_file = bench.write_file("hold", "")
    process = bench.start(*arguments, f"sweep.n_jobs={workers}")
    bench.wait_until((bench.directory / "hanging").exists, process)
    bench.wait_until(lambda: bench.search_runs("attributes.status = 'FINISHED'"), process)
    process.terminate()
    assert "Traceback" not in process.communicate()[1]
    parent, *children = bench.search_runs()
    killed, _ = sorted(children, key=lambda run: run.info.run_name)  # hang, then none
    assert (
        count_statuses([parent, killed]) == {"KILLED": 2}
        and "curve/val_rmse" in killed.data.metrics
    )
    hold_file.unlink()
    assert bench.run(*arguments).run_id == parent.info.run_id
    assert count_statuses(bench.search_runs()) == {"FINISHED": 3, "KILLED": 1}


@pytest.mark.slow
def test_500_jobs_on_8_workers_killed_twice(bench):
    lams = ",".join(str(0.01 * 1.2**n) for n in range(50))
    arguments = ("train", "-m", "model.degree=range(1,11)", f"model.lam={lams}", "sweep.n_jobs=8")
    for kill, finished in ((os.killpg, 100), (os.kill, 300)):
        process = bench.start(*arguments)
        with closing(sqlite3.connect(bench.directory / "mlflow.db", timeout=60)) as db:
            query = f"select count(*) >= {finished} from runs where status = 'FINISHED'"
            bench.wait_until(lambda query=query: db.execute(query).fetchall()[0][0], process)
        kill(process.pid, signal.SIGKILL)
        process.communicate()  # ends only when no worker holds the pipes
    parent = bench.train(*arguments[1:])
    children = bench.search_child_runs(parent.info.run_id)
    assert len(bench.search_runs()) == len(children) + 1 and parent.info.status == "FINISHED"
    assert count_statuses(children).keys() <= {"FINISHED", "KILLED"}
    names = [run.info.run_name for run in children if run.info.status == "FINISHED"]
    assert len(names) == len(set(names)) == 500


def test_a_job_that_read_a_replaced_file_is_run_again(bench):
    def format_table(slope):
        return "x,y\n" + "".join(f"{x},{slope * x + x % 3}\n" for x in range(30))

    # The source replaces its file after the sweep's first read, which computes the identities.
    source = """
        import os, pandas

        class Source:
            def read(self):
                frame = pandas.read_csv("t.csv")
                if os.path.exists("replacement.csv"):
                    os.replace("replacement.csv", "t.csv")
                return frame
        """
    bench.write_file("replacing.py", source)
    bench.write_file("conf/data/own.yaml", "_target_: replacing.Source\ntarget: y\n")
    bench.write_file("t.csv", format_table(2))
    bench.write_file("replacement.csv", format_table(5))
    sweep = ("train", "-m", "data=own", "model=ols", "training=exact", "model.degree=1")
    first = bench.run(*sweep)
    assert "The best run" in first.stdout
    bench.write_file("t.csv", format_table(2))
    second = bench.run(*sweep)
    assert second.run_id == first.run_id and "0 already finished, 1 to run" in second.stdout
    replaced, restored = bench.search_child_runs(first.run_id)
    assert replaced.data.tags["fitpath.job"] != restored.data.tags["fitpath.job"]
    assert "fitpath.planned_job" not in restored.data.tags
    best_id = bench.client.get_run(first.run_id).data.tags["fitpath.best_run_id"]
    assert best_id == restored.info.run_id
