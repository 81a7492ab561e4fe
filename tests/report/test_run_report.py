import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from fitpath.experiment.profile import TrainingProfile
from fitpath.experiment.run import load_run_table, run_experiment
from fitpath.report import page
from fitpath.report.axes import build_date_axis
from fitpath.report.charts import build_charts
from fitpath.report.plots.decisions import compute_reliability
from fitpath.report.run_report import write_report
from fitpath.report.summary import format_summary
from fitpath.report.tables import write_tables
from fitpath.report.text import format_number
from fitpath.settings import (
    ModelSettings,
    Settings,
    TableSettings,
    TrainingSettings,
    ValidationSettings,
)

NAMES = ["diverged", "holdout", "boosted", "iris", "edge cases", "weighted", "constant", "baseline"]
TAGS = {"html", "head", "meta", "title", "style", "body", "main", "article", "footer", "div", "p"}
TAGS |= {"h1", "h2", "h3", "ul", "li", "table", "tr", "th", "td", "details", "summary", "img"}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.images, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.images += [dict(attributes)["alt"]] if tag == "img" else []

    def handle_data(self, text):
        self.text += f"{text}|"


def write_run(result, directory, title="a run"):
    """Write the run's tables and report, and return the report's HTML."""
    write_tables(result, directory)
    write_report(result, title, build_charts(result).plots, directory)
    return (directory / "report.html").read_text(encoding="utf-8")


@pytest.fixture
def fit_frame(tmp_path):
    """Fits the column y of a frame, and returns the result, the frame's test rows and the page."""

    def fit(frame, model, validation=None, **keys):
        frame.to_csv(tmp_path / "table.csv", index=False)
        data = TableSettings(path=str(tmp_path / "table.csv"), target="y", **keys)
        settings = Settings(
            data, model, TrainingSettings("exact"), validation or ValidationSettings()
        )
        result = run_experiment(settings, load_run_table(settings))
        html = write_run(result, tmp_path)
        rows = pd.read_csv(tmp_path / "predictions.csv").join(frame, suffixes=("_logged", ""))
        return result, rows[rows.split == "test"], Page(html)

    return fit


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", NAMES)
def test_each_figure_is_embedded_once_and_names_stay_text(get_result, tmp_path, name):
    result, title = get_result(name), "</main><script>$body"
    figures = dict.fromkeys(build_charts(result).plots, b"png")
    html = page.embed_figures(write_run(result, tmp_path, title), figures)
    assert page.embed_figures(html, figures) == html
    parsed = Page(html)
    assert sorted(parsed.images) == sorted(figures)
    assert parsed.tags <= TAGS
    for text in (title, *result.notes, *(reading.name for reading in result.table.readings)):
        assert text in parsed.text
    assert not re.search(r"\|nan%?\||https?:", parsed.text)
    TrainingProfile.build(result).save(tmp_path)
    assert TrainingProfile.load(tmp_path).importances == result.importances


def test_segments_verdict_and_dates_describe_the_test_rows_before_the_refit(fit_frame, tmp_path):
    rng = np.random.default_rng(0)
    times = pd.date_range("2024-01-01", periods=1500, freq="h")
    frame = pd.DataFrame({"when": times, "shift": times.hour % 3, "w": rng.uniform(1, 3, 1500)})
    frame["town"] = rng.choice(["a", "=b", None], 1500)
    frame["y"] = 5 * frame["shift"] + rng.normal(size=1500) + 2 * (frame.index >= 1200)
    frame = frame.sample(frac=1, random_state=0, ignore_index=True)
    result, rows, report = fit_frame(
        frame,
        ModelSettings("ols", degree=1),
        ValidationSettings("time", column="when"),
        drop=["when"],
        weight="w",
    )
    assert (pd.to_datetime(rows.when_logged) == rows.when).all()

    segments = pd.read_csv(tmp_path / "segments.csv", index_col=["column", "segment"])
    groups = {
        "shift": rows["shift"].astype(str),
        "town": rows.town.replace("=b", "'=b").fillna("(missing)"),
        "when.hour": rows.when.dt.strftime("%H:00"),
        "when.weekday": rows.when.dt.day_name(),
    }
    for name, keys in groups.items():
        for label, group in rows.groupby(keys):
            rmse = metrics.root_mean_squared_error(group.y, group.prediction, sample_weight=group.w)
            coverage = np.average(group.y.between(group.lower, group.upper), weights=group.w)
            actual = segments.loc[(name, label), ["rows", "rmse", "coverage"]].tolist()
            assert actual == pytest.approx([len(group), rmse, coverage])
    assert set(segments.groupby("column").rows.sum()) == {300}

    training = frame.drop(rows.index)
    scores = [
        metrics.root_mean_squared_error(rows.y, predictions, sample_weight=rows.w)
        for predictions in (rows.prediction, [np.average(training.y, weights=training.w)] * 300)
    ]
    assert (
        f"On the 300 test rows, RMSE is {format_number(scores[0])}, {1 - scores[0] / scores[1]:.1%}"
        f" better than the baseline's {format_number(scores[1])}."
    ) in report.text
    name, importance = next(iter(result.importances.items()))
    assert f"Shares of what the model explains: {name} {importance:.0%}" in report.text
    actual, predicted = build_charts(result).plots["timeline"].panels[0].marks
    days = [day for _, day in rows.groupby(rows.when.dt.date)]
    for line, name in ((actual, "y"), (predicted, "prediction")):
        assert line.y == pytest.approx([np.average(day[name], weights=day.w) for day in days])


def test_thresholds_and_reliability_match_scikit_learn(fit_frame, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=1000), "w": rng.uniform(1, 3, 1000)})
    frame["y"] = np.where(frame.x + rng.logistic(size=1000) > 1.5, "bad", "good")
    costs = {"false_negative": 10, "false_positive": 2}
    model = ModelSettings("logistic", degree=1, lam=0.01, costs=costs)
    result, rows, report = fit_frame(frame, model, weight="w")
    is_bad, probabilities, weight = rows.y == "bad", rows.probability_bad, rows.w

    rates = pd.read_csv(tmp_path / "thresholds.csv", index_col="threshold")
    for threshold in (0.1, 0.5, result.model.threshold):
        is_called = probabilities >= threshold
        matrix = metrics.confusion_matrix(is_bad, is_called, sample_weight=weight, normalize="all")
        expected = [
            metrics.precision_score(is_bad, is_called, sample_weight=weight),
            metrics.recall_score(is_bad, is_called, sample_weight=weight),
            10 * matrix[1, 0] + 2 * matrix[0, 1],
        ]
        actual = rates.loc[threshold, ["precision", "recall", "cost"]].tolist()
        assert actual == pytest.approx(expected)

    brier = metrics.brier_score_loss(is_bad, probabilities, sample_weight=weight)
    assert f"The Brier score of the test rows is {format_number(brier)}" in report.text
    predicted, observed, _ = compute_reliability(result)
    bins = np.array_split(probabilities.sort_values().index, 10)
    for actual, values in ((predicted, probabilities), (observed, is_bad)):
        assert actual == pytest.approx([np.average(values[i], weights=weight[i]) for i in bins])


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        ("2024-03-01T01", "2024-03-01T17", ["03-01 04:00", "03-01 08:00"]),
        ("2024-01-20", "2024-04-10", ["2024-02", "2024-03"]),
        ("1953-06-01", "1989-01-01", ["1960", "1970"]),
    ],
)
def test_date_ticks_are_on_calendar_boundaries(start, end, expected):
    days = np.array([start, end], "datetime64[h]").astype(float) / 24
    axis = build_date_axis("", days)
    assert axis.tick_labels[:2] == expected
    assert all(axis.start <= tick <= axis.end for tick in axis.ticks)


def test_class_weighted_curves_say_so_and_the_scores_include_the_cost(fit_frame):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=500)})
    frame["y"] = frame.x + rng.normal(size=500) > 1.5
    costs = {"false_negative": 10, "false_positive": 1}
    model = ModelSettings("logistic", lam=[1, 10], class_weight="balanced", costs=costs)
    result, rows, report = fit_frame(frame, model, ValidationSettings(learning_curve=True))
    path_scores = result.path.val[:, result.path.chosen]
    assert result.learning_curve.val[:, -1] == pytest.approx(path_scores, rel=1e-4)
    plots = build_charts(result).plots
    for name in ("lambda_curve", "learning_curve"):
        assert plots[name].panels[0].y.label == "class-weighted log loss"
    auc = metrics.roc_auc_score(rows.y, rows.probability_True)
    assert f"AUC is {format_number(auc)}, better than the baseline's 0.5000" in report.text
    cost = np.mean((rows.y != rows.prediction) * np.where(rows.y, 10, 1))
    assert re.search(rf"\n +cost +[\d.]+ +{format_number(cost)}\n", format_summary(result))


def test_a_learning_curve_omits_the_subsets_that_cannot_be_fitted(fit_frame):
    frame = pd.DataFrame({"x": np.arange(200) % 2, "y": np.arange(200) % 2})
    frame.loc[::3, "y"] ^= 1
    model = ModelSettings("adaboost", n_estimators=2, max_depth=1)
    result, _, _ = fit_frame(frame, model, ValidationSettings(learning_curve=True))
    assert np.isnan(result.learning_curve.val).any()
    assert result.learning_curve.val[:, -1] == pytest.approx(result.fold_scores, rel=0.05)


def test_a_time_of_day_axis_has_clock_labels(fit_frame):
    minutes = np.arange(0, 1440, 7)
    frame = pd.DataFrame({"at": [f"{m // 60:02}:{m % 60:02}" for m in minutes], "y": minutes})
    result, _, _ = fit_frame(frame, ModelSettings("ols"))
    axis = build_charts(result).plots["fit"].panels[0].x
    assert dict(zip(axis.tick_labels, axis.ticks, strict=True))["06:00"] == 0.25
