import csv
import math
import re
import subprocess
import sys
from copy import replace

import numpy as np
import pytest

from fitpath.report import sweep_plots
from fitpath.report.comparison import render_report, write_comparison
from fitpath.report.leaderboard import RunSummary, rank_runs
from fitpath.report.marks import Heatmap, Line
from fitpath.solvers.path import Status


def build_run(name, folds, test=1.0, metric="rmse", digest="same", **params):
    metrics = {f"test_{metric}": test}
    if folds:
        metrics[f"val_{metric}"] = float(np.nanmean(folds))
    params = {f"model.{key}": str(value) for key, value in params.items()}
    baseline = (9.0, 10.0, 11.0) if folds else ()
    return RunSummary(f"id-{name}", name, params, metrics, metric, folds, baseline, digest, "ok")


def build_model_run(name, folds, **params):
    summary = build_run(name, folds, **params)
    summary.params["model.name"] = name
    return summary


RUNS = [
    build_run("steadily worse", (1.1, 2.1, 3.1), test=0.1),
    build_run("best", (1.0, 2.0, 3.0), test=5.0),
    build_run("noisy", (2.0, 1.0, 3.6)),
    build_run("unvalidated", (), test=0.0),
]
GRID = [
    *(
        build_model_run(name, (score, score + 1), degree=degree)
        for name, scores in (("ridge", (5, 3, 4)), ("lasso", (6, 2, 1e9)))
        for degree, score in zip((1, 2, 10), scores, strict=True)
    ),
    build_model_run("adaboost", (2.5, 3.5), n_estimators=400),
]


def test_runs_are_ranked_by_validation_and_never_by_test():
    (board,) = rank_runs(RUNS)
    ranks = [(entry.run.name, entry.rank) for entry in board.entries]
    assert ranks == [("best", 1), ("steadily worse", 2), ("noisy", 3), ("unvalidated", 0)]
    assert (board.best.name, board.baseline) == ("best", 10)


def test_differences_are_paired_by_fold():
    best, steady, noisy, _ = rank_runs(RUNS)[0].entries
    assert best.standard_error == pytest.approx(1 / math.sqrt(3))
    assert (steady.gap, steady.gap_error) == pytest.approx((0.1, 0))
    assert (noisy.gap, noisy.gap_error) == pytest.approx((0.2, 0.61101), abs=1e-5)
    assert (steady.is_tied, noisy.is_tied) == (False, True)


def test_repeats_do_not_reduce_the_standard_error():
    runs = [build_run("a", (1.0, 2.0) * 4), build_run("b", (1.0, 3.0) * 4)]
    runs[0].params["validation.repeats"] = "4"
    runner_up = rank_runs(runs)[0].entries[1]
    assert runner_up.gap_error == pytest.approx(2 * math.sqrt(0.25 / 7))
    assert runner_up.is_tied


def test_text_ends_with_the_verdict():
    text = rank_runs(RUNS)[0].format_text()
    assert re.search(r"3 +≈ +noisy +2\.200 ± 0\.76 +0\.20 ± 0\.61 +1\.000 +ok", text)
    assert text.endswith(
        "Best: best, with validation RMSE 2.000, against 10.00 for the trivial baseline. "
        "1 other run cannot be told from it."
    )
    assert (
        "no better than 10.00"
        in rank_runs([build_run("poor", (11.0, 12.0, 13.0))])[0].format_text()
    )


def test_higher_is_better_for_auc():
    (board,) = rank_runs(
        [build_run("low", (0.6, 0.7), metric="auc"), build_run("high", (0.8, 0.9), metric="auc")]
    )
    assert board.best.name == "high"
    assert board.entries[1].gap == pytest.approx(0.2)


def test_classifiers_are_shown_with_their_other_scores(tmp_path):
    runs = [
        build_run(name, (loss, loss), metric="log_loss") for name, loss in (("a", 0.2), ("b", 0.3))
    ]
    runs[0].metrics.update(val_auc=0.75, test_average_precision=0.25)
    (board,) = rank_runs(runs)
    assert [row[-2] for row in board.format_rows()] == ["validation AUC", "0.7500", "", ""]
    assert "validation AUC" in board.format_text()
    write_comparison([board], tmp_path)
    rows = list(csv.DictReader((tmp_path / "leaderboard.csv").read_text().splitlines()))
    assert [row["test_average_precision"] for row in rows] == ["0.25", ""]


def test_runs_are_grouped_by_folds_and_metric():
    others = [
        build_run("elsewhere", (0.1, 0.1), digest="other"),
        build_run("mae", (0.1, 0.1), metric="mae"),
    ]
    assert [len(board.entries) for board in rank_runs(others + RUNS)] == [4, 1, 1]


def test_runs_without_validation_have_no_best():
    (board,) = rank_runs([build_run("a", ()), build_run("b", ())])
    assert board.best is None
    assert "unranked" in board.format_text()


def test_one_validation_set_claims_no_certainty():
    (board,) = rank_runs([build_run("a", (1.0,)), build_run("b", (1.0,))])
    assert "±" not in board.format_text()
    assert "nothing says how sure" in board.format_text()


def test_nan_fold_scores_are_excluded():
    runs = [
        build_run("a", (0.5, math.nan, 0.7), metric="r2"),
        build_run("b", (0.4, math.nan, 0.4), metric="r2"),
    ]
    assert rank_runs(runs)[0].entries[1].gap == pytest.approx(0.2)


def test_figures_handle_keys_absent_from_some_runs():
    plots = dict(sweep_plots.build_plots(rank_runs(GRID)[0]))
    assert list(plots) == ["ranking", "by_model.name", "by_model.degree", "heat_map"]
    lines = [mark for mark in plots["by_model.degree"].panels[0].marks if isinstance(mark, Line)]
    assert (lines[0].label, lines[0].y.tolist()) == ("adaboost, no degree", [3, 3])
    assert (lines[2].x.tolist(), lines[2].y.tolist()) == ([1, 2, 10], [5.5, 3.5, 4.5])
    panel = plots["heat_map"].panels[0]
    (heatmap,) = panel.marks
    assert isinstance(heatmap, Heatmap)
    assert (panel.x.tick_labels, panel.y.tick_labels) == (
        ["1", "2", "10", "n/a"],
        ["adaboost", "lasso", "ridge"],
    )
    assert heatmap.texts[:2] == [["", "", "", "3.000"], ["6.500", "2.500", "1e+09", ""]]
    assert np.nanargmax(heatmap.intensities) == 5


def test_a_comparison_is_a_table_figures_and_one_page(tmp_path):
    write_comparison(rank_runs([*GRID, build_run("alone", (), digest="other")]), tmp_path)
    rows = list(csv.DictReader((tmp_path / "leaderboard.csv").read_text().splitlines()))
    selected = [[row[key] for key in ("board", "rank", "name", "model.degree")] for row in rows]
    assert selected[:2] == [["1", "1", "lasso", "2"], ["1", "2", "adaboost", ""]]
    assert selected[-1] == ["2", "", "alone", ""]
    page = (tmp_path / "report.html").read_text()
    assert page.count('src="data:image/png') == len(list(tmp_path.glob("figures/*.png"))) == 4
    assert not re.search(r"https?:|<script|<link", page)


def test_users_text_is_escaped():
    runs = [build_run("<b>$body", (1.0, 2.0), note="<i>"), build_run("&", (2.0, 3.0), note="x")]
    page = render_report(rank_runs(runs), {'"><u>': b""})
    assert not re.search("<[biu]>", page)
    assert "&lt;b&gt;$body" in page


def test_comparison_imports_no_numerical_framework():
    code = (
        "import sys, fitpath.report.comparison, fitpath.report.lessons;"
        "print({'torch', 'numba', 'pandas', 'sklearn', 'matplotlib'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_tie_breaking_is_independent_of_input_order():
    runs = [build_run(name, (1.0, 2.0)) for name in "bca"]
    assert rank_runs(runs)[0].ranked == rank_runs(runs[::-1])[0].ranked


def test_title_rows_and_verdict_identify_identically_named_runs():
    runs = [
        build_run("ridge on sine", (1.0, 2.0), degree=9, lam="auto"),
        build_run("ridge on sine", (2.0, 3.0), degree=3, lam="auto"),
        build_run("ridge on sine", (3.0, 4.0), degree=3, lam=0.1, interactions=False),
    ]
    shared = {"model.name": "ridge", "data.name": "sine", "training.name": "gd"}
    (board,) = rank_runs(replace(run, params=run.params | shared, target="y") for run in runs)
    assert board.format_title() == (
        "3 runs of ridge on sine, predicting y, differing in model.degree, model.interactions, "
        "model.lam; ranked by validation RMSE"
    )
    assert [row[2] for row in board.format_rows()[1:4]] == [
        "ridge on sine, degree=9, lam=auto",
        "ridge on sine, degree=3, lam=auto",
        "ridge on sine, degree=3, interactions=False, lam=0.1",
    ]
    assert board.format_verdict().startswith(
        "Best: ridge on sine, degree=9, lam=auto, predicting y with validation RMSE 1.500"
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("degree=9", "Best: degree=9, model=ridge, predicting price with"),
        ("ridge for price on houses, degree=9", "Best: ridge for price on houses, degree=9, with"),
    ],
)
def test_verdict_adds_only_what_the_run_name_omits(name, expected):
    runs = [build_model_run("ridge", (10.0 - degree,), degree=degree) for degree in (9, 3)]
    runs[0] = replace(runs[0], name=name, target="price")
    assert rank_runs(runs)[0].format_verdict().startswith(expected)


def test_keys_that_only_one_model_has_are_not_differences():
    assert rank_runs(GRID)[0].differing_keys == ["model.name", "model.degree"]


def test_baseline_row_has_the_score_of_each_split():
    run = build_run("a", (0.2, 0.2), test=0.206)
    run.metrics["baseline_test_rmse"] = 0.231
    header, _, baseline = rank_runs([run])[0].format_rows()
    cells = dict(zip(header, baseline, strict=True))
    assert (cells["validation RMSE"], cells["test RMSE"]) == ("10.00", "0.2310")


@pytest.mark.parametrize(
    "status", [Status.PERFECT, Status.NO_BETTER_THAN_CHANCE, Status.WEIGHTS_COLLAPSED]
)
def test_normal_end_of_boosting_reads_as_finished(status):
    boards = rank_runs([replace(RUNS[1], status=str(status))])
    for text in (boards[0].format_text(), render_report(boards, {})):
        assert "finished: " in text and str(status) not in text


def test_report_has_the_verdict_first_and_scores_before_status():
    page = render_report(rank_runs(RUNS), {})
    fragments = ["Best: best", 'href="#id-best"', "<h2>", "<th>test RMSE", "<th>status"]
    offsets = [page.index(fragment) for fragment in [*fragments, 'id="id-best"']]
    assert offsets == sorted(offsets)


def test_second_comparison_removes_only_the_figures_of_the_first(tmp_path):
    write_comparison(rank_runs(GRID[:2]), tmp_path)
    assert (tmp_path / "figures" / "by_model.degree.png").exists()
    (tmp_path / "figures" / "by_region.png").write_bytes(b"the user's file")
    write_comparison(rank_runs(RUNS), tmp_path)
    assert {path.stem for path in tmp_path.glob("figures/*")} == {"ranking", "by_region"}
    write_comparison(rank_runs(RUNS[:1]), tmp_path)
    assert {path.stem for path in tmp_path.glob("figures/*")} == {"by_region"}
