"""Searches with Optuna's sweeper, through the real command."""

import pytest
import yaml

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def plugin():
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper", reason="needs the extra optuna")


def read_study(bench):
    return yaml.safe_load(max(bench.directory.glob("multirun/*/*/*.yaml")).read_text())


def collect_scores(runs, metric):
    fitted = (run for run in runs if run.info.status == "FINISHED")
    return {run.data.params["model.lam"]: run.data.metrics[metric] for run in fitted}


def test_a_search_continues_after_failed_trials_resumes_and_equals_a_grid(bench):
    fixed = ("data=diabetes", "training=exact")
    search = ("train", "engine=optuna", *fixed, "model.lam=interval(-120,100)")
    first = bench.run(*search, "hydra.sweeper.n_trials=6", expect_failure=True)
    trials = bench.search_child_runs(first.run_id)
    signs = [float(run.data.params["model.lam"]) > 0 for run in trials]
    assert signs == [True, True, True, False, False, True]
    assert [run.info.status == "FINISHED" for run in trials] == signs
    assert first.stderr.count("model.lam must be") == 2

    longer = bench.run(*search, "hydra.sweeper.n_trials=8", expect_failure=True)
    assert longer.run_id == first.run_id and "4 already finished" in longer.stdout
    children = bench.search_child_runs(first.run_id)
    scores = collect_scores(children, "val_rmse")
    assert len(scores) == sum(run.info.status == "FINISHED" for run in children) == 5
    best = min(scores, key=scores.get)
    assert read_study(bench)["best_value"] == scores[best]
    assert read_study(bench)["best_params"] == {"++model.lam": float(best)}

    grid = bench.run("train", "-m", *fixed, f"model.lam={','.join(scores)}", "sweep.force=true")
    assert collect_scores(bench.search_child_runs(grid.run_id), "val_rmse") == pytest.approx(
        scores, rel=1e-10
    )


@pytest.mark.parametrize(("direction", "sign"), [("minimize", -1), ("maximize", 1)])
def test_a_higher_auc_is_better_in_either_direction(bench, direction, sign):
    fixed = ("data=moons", "model=logistic", "model.degree=3", "training=exact")
    settings = ("hydra.sweeper.n_trials=5", f"hydra.sweeper.direction={direction}")
    search = ("engine=optuna", "validation.metric=auc", "model.lam=0.01,1000", *settings)
    parent = bench.train(*fixed, *search)
    children = bench.search_child_runs(parent.info.run_id)
    assert len(children) == 2  # a point that is proposed again is not run again
    scores = collect_scores(children, "val_auc")
    assert scores["0.01"] > scores["1000"]
    assert read_study(bench)["best_params"] == {"++model.lam": 0.01}
    assert read_study(bench)["best_value"] == sign * scores["0.01"]
    assert parent.data.metrics["best_val_auc"] == scores["0.01"]


def test_a_search_needs_a_range_and_a_validation_score(bench):
    assert "a key to search" in bench.run("train", "engine=optuna", expect_failure=True).stderr
    unvalidated = ("engine=optuna", "validation=none", "model.lam=1", "model.degree=1,2")
    assert (
        "cannot use validation=none" in bench.run("train", *unvalidated, expect_failure=True).stderr
    )
    assert not bench.search_runs()


def test_a_failing_point_runs_once_and_nothing_forks_a_threaded_process(bench, add_net):
    search = ("engine=optuna", "model.failure_mode=bug,none", "hydra.sweeper.n_trials=8")
    env = {"PYTHONWARNINGS": "always::DeprecationWarning"}
    completed = bench.run("train", *add_net(bench), *search, expect_failure=True, env=env)
    children = bench.search_child_runs(completed.run_id)
    assert sorted(run.info.status for run in children) == ["FAILED", "FINISHED"], completed.stderr
    assert "fork()" not in completed.stderr
