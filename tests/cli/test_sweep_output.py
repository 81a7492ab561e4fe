"""What a sweep prints after its leaderboard."""

import re


def test_a_sweep_ends_with_its_best_run_and_artifact_paths(bench):
    completed = bench.run("train", "-m", "data=diabetes", "model=baseline,ridge", "training=exact")
    locations = dict(re.findall(r"^([A-Z][a-z ]+): +(.+)", completed.stdout, re.MULTILINE))
    best = bench.client.get_run(locations["Best run"])
    assert bench.get_artifact_path(best, "summary.txt").read_text() in completed.stdout
    assert (bench.directory / locations["Its files"]).samefile(bench.get_artifact_path(best))
    assert "Model comparison" in (bench.directory / locations["Report"]).read_text()


def test_a_reason_that_jobs_share_is_given_once(bench):
    bench.write_file("t.csv", "x,price\n1,2\n2,3\n")
    table = "data=table", "data.path=t.csv", "data.target=prise"
    message = bench.run("train", "-m", *table, "model=ridge,lasso", expect_failure=True).stderr
    assert (
        "ridge for prise on t; lasso for prise on t: " in message
        and message.count("Did you mean 'price'") == 1
    )


def test_a_closed_pipe_changes_neither_the_jobs_nor_the_exit_status(bench):
    process = bench.start("train", "-m", "training=exact", "validation.folds=3,1000")
    process.stdout.close()  # as `head` does
    assert "1 of the jobs failed" in process.stderr.read()
    assert process.wait() == 1
    assert [run.info.status for run in bench.search_runs()] == ["FAILED", "FINISHED", "FAILED"]
