import pickle
import subprocess
import sys
from itertools import combinations

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from sklearn.metrics import average_precision_score, confusion_matrix, roc_auc_score

from fitpath.report.axes import build_category_axis
from fitpath.report.charts import Charts, build_charts
from fitpath.report.marks import Panel, Plot
from fitpath.report.render import build_figure, get_style, render_png

FIGURES = {
    "sine": "training_curve lambda_curve coefficient_paths learning_curve fit residuals",
    "diverged": "fit residuals",
    "holdout": "lambda_curve coefficient_paths fit residuals",
    "boosted": "training_curve rounds importances confusion roc reliability thresholds "
    "boundary learners stages effects",
    "edge cases": "lambda_curve coefficient_paths importances fit residuals timeline effects",
    "weighted": "importances confusion roc reliability thresholds timeline effects",
    "dated": "fit residuals timeline effects",
    "constant": "lambda_curve coefficient_paths fit residuals",
    "baseline": "fit residuals",
    "many classes": "importances confusion roc reliability boundary effects",
}


def get_marks_by_label(result, figure, panel=0):
    marks = build_charts(result).plots[figure].panels[panel].marks
    return {getattr(mark, "label", ""): mark for mark in marks}


def measure_texts(plot):
    with matplotlib.rc_context(get_style()):
        figure = build_figure(plot)
        renderer = FigureCanvasAgg(figure).get_renderer()
        texts = [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]
        figure.draw_without_rendering()
        return figure.bbox, [(text.get_text(), text.get_window_extent(renderer)) for text in texts]


@pytest.mark.filterwarnings("error", "ignore:Glyph")
@pytest.mark.parametrize("name", FIGURES)
def test_no_text_is_clipped_or_overlaps(get_result, name):
    plots = build_charts(get_result(name)).plots
    assert list(plots) == FIGURES[name].split()
    for plot in plots.values():
        figure_box, texts = measure_texts(plot)
        assert [text for text, box in texts if figure_box.count_contains(box.corners()) < 4] == []
        assert [
            (a, b) for (a, one), (b, other) in combinations(texts, 2) if one.overlaps(other)
        ] == []


@pytest.mark.filterwarnings("error")
def test_special_characters_render_without_warnings(get_result, capfd):
    plots = build_charts(get_result("edge cases")).plots
    assert all(
        render_png(plots[name]).startswith(b"\x89PNG") for name in ("fit", "coefficient_paths")
    )
    assert capfd.readouterr() == ("", "")


@pytest.mark.filterwarnings("ignore:Glyph")
def test_a_name_with_a_leading_underscore_is_in_the_legend(get_result):
    _, texts = measure_texts(build_charts(get_result("edge cases")).plots["coefficient_paths"])
    assert any(text.endswith("_면적") for text, _ in texts)


def test_fit_plot_has_predictions_interval_and_true_curve(get_result):
    run = get_result("sine")
    fit = get_marks_by_label(run, "fit")
    x, band = fit["fit"].x, fit["90% interval"]
    np.testing.assert_allclose(fit["fit"].y, run.model.predict(x[:, None]))
    np.testing.assert_allclose(fit["true curve"].y, np.sin(2.2 * x) + 0.35 * x)
    np.testing.assert_allclose(
        [band.low, band.high], run.model.predict_interval(fit["fit"].y, fit["fit"].x[:, None])
    )
    assert (len(fit["training"].x), len(fit["test"].x)) == (60, 400)


def test_chosen_step_refit_step_and_penalty_are_labelled(get_result):
    run = get_result("sine")
    fold_step, refit_step = run.curve.positions[run.curve.chosen], run.metrics["best_step"]
    assert fold_step != refit_step
    by_step = get_marks_by_label(run, "training_curve")
    assert by_step[f"chosen in the folds: step {fold_step:,.0f}"].x[0] == fold_step
    refit_label = f"refit: step {refit_step:,.0f} (best_step)"
    assert by_step[refit_label].x[0] == refit_step
    by_lam, lam = get_marks_by_label(run, "lambda_curve"), run.metrics["lam"]
    assert by_lam[f"chosen: λ = {lam:.3g}"].x[0] == lam
    np.testing.assert_allclose(by_lam["validation ± s.e."].y, run.path.val.mean(axis=0))


def test_confusion_colors_have_a_labelled_scale(get_result):
    run = get_result("boosted")
    plot = build_charts(run).plots["confusion"]
    (heatmap,) = plot.panels[0].marks
    predicted = run.test.values[:, 1] >= run.metrics["threshold"]
    fractions = confusion_matrix(run.table.y[run.test.rows], predicted, normalize="true")
    np.testing.assert_allclose(heatmap.intensities**2, fractions)
    assert [f"{tick**2:.0%}" for tick in heatmap.scale.ticks] == heatmap.scale.tick_labels
    texts = {text for text, _ in measure_texts(plot)[1]}
    assert {"fraction of the actual class", "0%", "25%", "100%"} <= texts


def test_diverged_fit_does_not_set_the_axis_limits(get_result):
    run = get_result("diverged")
    assert run.metrics["test_rmse"] > 1e5
    for plot in build_charts(run).plots.values():
        assert -4 < plot.panels[0].y.start < plot.panels[0].y.end < 4


def test_roc_and_precision_recall_have_scikit_learns_areas(get_result):
    run = get_result("boosted")
    y, probabilities = run.table.y[run.test.rows], run.test.values[:, 1]
    roc = get_marks_by_label(run, "roc")["y = 1"]
    precision = build_charts(run).plots["roc"].panels[1].marks[0]
    assert np.trapezoid(roc.y, roc.x) == pytest.approx(roc_auc_score(y, probabilities))
    area = np.trapezoid(precision.y, precision.x)
    assert area == pytest.approx(average_precision_score(y, probabilities))


def test_learners_points_are_sized_by_their_weights(get_result):
    run = get_result("boosted")
    assert np.ptp(get_marks_by_label(run, "learners", 0)["y = 0"].areas) == 0
    second = get_marks_by_label(run, "learners", 1)["y = 0"].areas
    assert second.max() / second.min() == pytest.approx(np.exp(run.rounds.votes[0]))


def test_saved_charts_draw_the_same_without_torch(get_result, tmp_path):
    original = build_charts(get_result("boosted"))
    pickle.loads(pickle.dumps(original)).save(tmp_path / "charts")
    code = (
        "import sys; from fitpath.report.charts import Charts; Charts.load('charts').draw('out');"
        "print({'torch', 'pandas', 'sklearn', 'matplotlib.pyplot'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) == b"set()\n"
    for name in ("boundary", "confusion", "training_curve"):
        assert (tmp_path / "out" / f"{name}.png").read_bytes() == render_png(original.plots[name])
    np.testing.assert_array_equal(Charts.load(tmp_path / "charts").curve.val, original.curve.val)


def test_rotated_labels_add_height_to_their_own_row_only():
    def measure_height(*first_labels):
        axes = [build_category_axis("", names) for names in (first_labels, "ab", "ab", "ab")]
        plot = Plot("", [Panel(axis, axes[-1], []) for axis in axes], width=1, height=1)
        with matplotlib.rc_context(get_style()):
            return build_figure(plot).get_figheight()

    assert 0.5 < measure_height("a long label", "b") - measure_height("a", "b") < 1
