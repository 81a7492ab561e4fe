"""The lessons' figures, and their conclusions under overridden settings."""

from dataclasses import asdict
from itertools import product

import numpy as np
import pytest

from fitpath.experiment.run import load_run_table, run_experiment
from fitpath.report.charts import build_charts
from fitpath.report.leaderboard import RunSummary
from fitpath.report.lessons import LESSONS, write_lesson
from fitpath.report.lessons.base import LessonRun
from fitpath.report.marks import DecisionRegions, Scatter
from fitpath.settings import (
    GeneratedSettings,
    ModelSettings,
    Settings,
    TrainingSettings,
    ValidationSettings,
)

EXACT, NO_VALIDATION = TrainingSettings(name="exact"), ValidationSettings(name="none")


def build_run(data, model, training=EXACT, validation=NO_VALIDATION):
    settings = Settings(data, model, training, validation)
    result = run_experiment(settings, load_run_table(settings))
    params = {
        f"{section}.{key}": str(value)
        for section, values in asdict(settings).items()
        for key, value in values.items()
    }
    summary = RunSummary("", "", params, result.metrics, result.metric, (), (), "", result.status)
    return LessonRun(summary, build_charts(result))


def fit_sine(row_count, *settings, seed=7, name="ridge", degree=15, lam=0):
    model = ModelSettings(name=name, degree=degree, lam=lam, center=False)
    return build_run(GeneratedSettings(seed=seed, n_train=row_count, clip=False), model, *settings)


def boost_moons(round_count):
    data = GeneratedSettings("moons", seed=42, n_train=375, n_test=125)
    model = ModelSettings(
        name="adaboost", algorithm="samme", n_estimators=round_count, learning_rate=0.5, max_depth=1
    )
    validation = ValidationSettings(name="none", metric="accuracy", show_test=True)
    return build_run(data, model, TrainingSettings(early_stopping=False), validation)


def get_marks_by_label(panel):
    return {getattr(mark, "label", ""): mark for mark in panel.marks}


@pytest.mark.parametrize(
    ("name", "row_counts", "degrees", "lams", "title"),
    [
        ("degree", [18], [5, 17], [0], "Beyond degree 5, the test error explodes"),
        ("degree", [18], [5, 7], [0], "Beyond degree 5, the test error rises"),
        ("degree", [400], [5, 9, 17], [0], "No overfitting up to degree 17"),
        ("ridge", [18], [15], [0, 0.01], "A penalty lowers the test error"),
        ("ridge", [400], [15], [0, 0.001], "On these rows, a penalty does not"),
        ("data_size", [18, 400], [15], [0], "More data reduces overfitting"),
        ("data_size", [120, 400], [5], [0], "More data does not"),
    ],
)
def test_title_follows_the_errors_and_the_noise_is_marked(name, row_counts, degrees, lams, title):
    runs = [fit_sine(n, degree=d, lam=lam) for n, d, lam in product(row_counts, degrees, lams)]
    lesson = LESSONS[name](runs)
    assert lesson.plot.title.startswith(title)
    assert ("fits the noise" in lesson.conclusion) == title.startswith("Beyond")
    assert "underfits" not in lesson.conclusion and "too simple" not in lesson.conclusion
    panel = lesson.plot.panels[-1]
    assert get_marks_by_label(panel)["noise SD, 0.22"].y.tolist() == [0.22, 0.22]
    assert panel.y.start < 0.22 < panel.y.end


def test_sparsity_conclusion_counts_the_nonzero_weights():
    runs = [fit_sine(18, name=name, lam=1) for name in ("ridge", "lasso")]
    assert LESSONS["sparsity"](runs).conclusion == (
        "Powers kept by lasso (exact): 3 at lam 1. Powers kept by ridge (exact): 15 at lam 1."
    )
    assert LESSONS["sparsity"](runs[:1]).plot.title == "Every standardised weight is nonzero"


@pytest.mark.parametrize(("max_steps", "has_false_minimum"), [(30_000, True), (1000, False)])
def test_false_minimum_is_marked_only_where_there_is_one(max_steps, has_false_minimum):
    training = TrainingSettings(lr=0.05, momentum=False, max_steps=max_steps, patience=max_steps)
    validation = ValidationSettings(name="holdout", size=10, seed=1, show_test=True)
    lesson = LESSONS["early_stopping"]([fit_sine(30, training, validation, name="ols")])
    marks = get_marks_by_label(lesson.plot.panels[0])
    marked = [mark.x[0] for label, mark in marks.items() if label.startswith("false minimum")]
    assert marked == ([1552] if has_false_minimum else [])
    assert ("false minimum" in lesson.conclusion) == has_false_minimum
    assert ("times better" in lesson.conclusion) == has_false_minimum


def test_cross_validation_generalizes_only_over_several_seeds():
    validation = ValidationSettings(name="kfold", folds=6, show_test=True)
    lams = [1e-6, 1e-4, 1e-3, 1e-2, 0.1, 1, 10]
    runs = [fit_sine(n, EXACT, validation, seed=s, lam=lams) for s in (7, 8) for n in (18, 60)]
    one_seed, two_seeds = (LESSONS["cross_validation"](runs[:count]) for count in (2, 4))
    assert "more rows" not in one_seed.plot.title and "more rows" in two_seeds.plot.title
    assert one_seed.rows == two_seeds.rows
    few_rows, _ = (mark for mark in two_seeds.plot.panels[2].marks if isinstance(mark, Scatter))
    assert len(few_rows.y) == 2
    assert few_rows.y[0] == pytest.approx(0.8111 / 0.3757, abs=1e-3)


def test_svc_figure_has_the_learners_their_row_weights_and_the_ensemble():
    run = boost_moons(5)
    learners, weighted, ensemble = LESSONS["boosted_svc"]([run]).plot.panels
    assert [mark.text for mark in learners.marks if hasattr(mark, "text")] == list("12345")
    assert np.ptp(get_marks_by_label(weighted)["y = 0"].areas) > 0
    assert ensemble.marks == run.charts.plots["boundary"].panels[0].marks


def test_stumps_figure_goes_from_the_first_learner_to_the_ensemble():
    run = boost_moons(30)
    lesson, plots = LESSONS["boosted_stumps"]([run]), run.charts.plots
    assert [panel.title for panel in lesson.plot.panels] == [
        *("samme, 1 round", "samme, 3 rounds", "samme, 10 rounds"),
        "30 rounds: test accuracy 0.880",
    ]
    assert "'error N' is the weight" in lesson.conclusion
    for index, name in ((0, "learners"), (-1, "boundary")):
        stage, expected = plots["stages"].panels[index].marks[0], plots[name].panels[0].marks[0]
        assert isinstance(stage, DecisionRegions)
        np.testing.assert_array_equal(stage.class_indices, expected.class_indices)


@pytest.mark.parametrize("name", ["boosted_stumps", "hastie"])
def test_boosting_claims_no_gain_after_one_round(name):
    assert LESSONS[name]([boost_moons(1)]).plot.title.startswith("Not every ensemble")
    assert LESSONS[name]([boost_moons(30)]).plot.title.startswith("Weak learners add up")


def test_missing_test_scores_are_reported(tmp_path):
    run = fit_sine(18)
    text = write_lesson("early_stopping", [(run.summary, run.charts)], tmp_path)
    assert "test scores along a path" in text
