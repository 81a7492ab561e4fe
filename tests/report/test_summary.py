import re
from copy import replace

import numpy as np
import pytest

from fitpath.report.summary import format_summary
from fitpath.solvers.path import Status


def read_scores(run, metric_name):
    """Return the summary's (header, score) pairs for one metric, without standard errors."""
    lines = format_summary(run).splitlines()
    headers = next(line for line in lines if line.startswith("Scores")).split()[1:]
    row = next(line for line in lines if line.split()[0] == metric_name)
    scores = map(float, re.sub(r"± \S+", "", row).split()[1:])
    return list(zip(headers, scores, strict=True))


def test_each_score_is_beside_the_baseline_of_the_same_rows(get_result):
    run = get_result("sine")
    y = run.table.y
    test_baseline = np.sqrt(np.mean((y[run.test.rows] - y[run.train.rows].mean()) ** 2))
    run = replace(run, metrics=run.metrics | {"baseline_test_rmse": test_baseline})
    expected = [
        ("training", run.metrics["train_rmse"]),
        ("validation", run.metrics["val_rmse"]),
        ("(baseline)", run.baseline_scores.mean()),
        ("test", run.metrics["test_rmse"]),
        ("(baseline)", test_baseline),
    ]
    assert read_scores(run, "RMSE") == [(h, pytest.approx(s, abs=5e-5)) for h, s in expected]


def test_warnings_come_first(get_result):
    warnings = ["Column 'refund' alone predicts the target.", "A second warning."]
    lines = format_summary(replace(get_result("sine"), warnings=warnings)).splitlines()
    assert lines[:2] == [f"Warning   {warning}" for warning in warnings]
    assert lines[2].startswith("Data")


def test_time_ordered_score_is_shown(get_result):
    run = get_result("sine")
    run = replace(run, metrics=run.metrics | {"time_rmse": 0.75})
    assert ("time-ordered", 0.75) in read_scores(run, "RMSE")


def test_an_importance_stays_on_the_line_of_its_column(get_result):
    importances = {f"a rather long name, no {index}": 0.25 for index in range(4)}
    text = format_summary(replace(get_result("sine"), importances=importances))
    assert "no 2 25%,\n          a rather long name, no 3 25%" in text


def test_cost_is_shown(get_result):
    run = get_result("sine")
    run = replace(run, metrics=run.metrics | {"val_cost": 0.5, "test_cost": 0.75})
    assert "cost 0.5000 0.7500" in " ".join(format_summary(run).split())


def test_step_and_term_counts_say_what_they_count(get_result):
    run = get_result("sine")
    text, metrics = " ".join(format_summary(run).split()), run.metrics
    assert "sine: 60 training, 400 test rows" in text
    fold_step = run.curve.positions[run.curve.chosen]
    nonzero_count = np.count_nonzero(run.coefficients.values[1:])
    assert (
        f"lam {metrics['lam']:.4g} (of 100 tried), "
        f"step {metrics['best_step']:,.0f} in the refit ({fold_step:,.0f} in the folds), "
        f"{metrics['n_nonzero']:.0f} of 15 terms in centered inputs "
        f"({nonzero_count} nonzero in the data's own units)"
    ) in text


def test_normal_end_of_boosting_reads_as_finished(get_result):
    text = format_summary(replace(get_result("boosted"), status=Status.NO_BETTER_THAN_CHANCE))
    assert "finished: no further learner helps" in text and "chance" not in text


def test_the_summary_condenses_a_wide_table_and_keeps_the_notes(get_result):
    run = get_result("edge cases")
    text = " ".join(format_summary(run).split())
    assert "5 numbers, 1 date, 1 category, 1 boolean" in text
    assert "left out: kind, same" in text
    assert "Relies on _면적" in text
    assert all(note in text for note in [*run.notes, *run.table.notes])


def test_the_summary_says_when_labels_may_have_been_regressed(get_result):
    assert "only 3 values" in format_summary(get_result("regressed labels"))
    assert not any(
        "labels" in format_summary(get_result(name)) for name in ("iris", "sine", "constant")
    )


def test_the_summary_names_the_logarithms(get_result):
    assert "on the logarithm of y" in format_summary(get_result("regressed labels"))
