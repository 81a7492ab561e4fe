import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix

from fitpath.report import row_tables
from fitpath.report.summary import format_summary
from fitpath.report.tables import write_tables


@pytest.fixture
def read_tables(get_result, tmp_path):
    def read(name):
        write_tables(get_result(name), tmp_path)
        files = tmp_path.glob("*.csv")
        return {path.stem: pd.read_csv(path) for path in files}

    return read


def compute_rmse(rows, column="prediction"):
    return np.sqrt(np.mean((rows.actual - rows[column]) ** 2))


def test_coefficients_give_the_predictions_in_the_datas_units(get_result, read_tables):
    tables, run = read_tables("sine"), get_result("sine")
    coefficients = tables["coefficients"]
    assert list(coefficients) == ["term", "coefficient", "standardised", "kept_share"]
    assert coefficients.term[:3].tolist() == ["intercept", "x", "x^2"]
    fit = np.polynomial.polynomial.polyval(run.table.x[:][:, 0], coefficients.coefficient)
    np.testing.assert_allclose(tables["predictions"].prediction, fit, atol=1e-9)


def test_coefficients_of_several_classes_name_their_class(get_result, read_tables):
    rows, run = read_tables("iris")["coefficients"], get_result("iris")
    assert list(rows)[:3] == ["term", "coefficient", "class"]
    last = rows[rows["class"] == run.table.classes[2]]
    assert last.term.tolist() == run.coefficients.terms
    np.testing.assert_allclose(last.coefficient, run.coefficients.values[:, 2])


@pytest.mark.parametrize("block_cells", [56, 1 << 21])
def test_predictions_give_the_logged_scores_in_blocks_of_any_size(
    get_result, read_tables, monkeypatch, block_cells
):
    monkeypatch.setattr(row_tables, "BLOCK_CELLS", block_cells)
    rows, metrics = read_tables("holdout")["predictions"], get_result("holdout").metrics
    assert rows.row.tolist() == list(range(1, 461))
    train, test, holdout = (rows[rows.split == name] for name in ("train", "test", "validation"))
    assert (len(train), len(holdout), len(test)) == (48, 12, 400)
    scores = [
        compute_rmse(train),
        compute_rmse(holdout),
        compute_rmse(holdout, "out_of_fold"),
        compute_rmse(test),
    ]
    assert scores == pytest.approx([metrics[f"{n}_rmse"] for n in ("train", "val", "val", "test")])
    assert test.actual.between(test.lower, test.upper).mean() == metrics["test_coverage"]
    assert test.out_of_fold.isna().all()


def test_curve_tables_are_not_downsampled(get_result, read_tables):
    tables, run = read_tables("sine"), get_result("sine")
    np.testing.assert_array_equal(tables["curve"].step, run.curve.positions)
    np.testing.assert_allclose(tables["curve"].val_rmse, run.curve.val.mean(axis=0))
    errors = run.path.val.std(axis=0, ddof=1) / np.sqrt(5)
    np.testing.assert_allclose(tables["path"].val_rmse_se, errors)
    assert tables["learning_curve"].rows.iloc[-1] == 48


def test_worst_rows_have_decoded_inputs(read_tables):
    tables = read_tables("edge cases")
    worst = tables["worst_rows"].iloc[0]
    assert (worst.row, worst.when, worst["<b>"], worst.ok) == (8, "2000-08-05", "_east", True)
    assert worst.residual == pytest.approx(500, abs=25)
    assert {"row_input", "'=SUM(A1)"} <= set(worst.index)
    assert tables["importances"].column[0] == "_면적"
    assert tables["columns"].set_index("name").missing.max() == 23


def test_classifier_tables_have_probabilities_confusion_and_gains(get_result, read_tables):
    tables, run = read_tables("boosted"), get_result("boosted")
    test = tables["predictions"].query("split == 'test'")
    assert ((test.probability_1 >= run.metrics["threshold"]) == test.prediction).all()
    expected = confusion_matrix(test.actual, test.prediction)
    np.testing.assert_array_equal(tables["confusion"].iloc[:, 1:], expected)
    gains = tables["gains"].set_index("top_share")
    assert gains.loc[1, ["rows", "positives", "recall", "lift"]].tolist() == [125, 64, 1, 1]
    assert gains.loc[0.2, ["rows", "positives", "lift"]].tolist() == [25, 25, 125 / 64]


def test_boosting_gets_its_rounds_and_heaviest_rows(get_result, read_tables):
    tables, weights = read_tables("boosted"), get_result("boosted").rounds.final_weights
    first = tables["rounds"].iloc[0]
    assert (first.error, first.vote) == pytest.approx((68 / 375, np.log(307 / 68)))
    assert tables["heaviest_rows"].weight.tolist() == pytest.approx(sorted(weights)[:-26:-1])
    assert tables["heaviest_rows"].row[0] == weights.argmax() + 1


def test_training_rows_are_evaluated_when_none_is_held_out(read_tables):
    tables = read_tables("weighted")
    assert "out_of_fold" not in tables["predictions"]
    assert tables["confusion"].iloc[:, 1:].sum(axis=None) == sum(i % 3 for i in range(160))
    assert set(tables["worst_rows"].split) == {"train"}


@pytest.mark.parametrize("name", ["dated", "constant", "baseline", "many classes", "diverged"])
def test_edge_case_runs_are_reported(get_result, read_tables, name):
    assert len(read_tables(name)["predictions"]) == len(get_result(name).table)
    assert "nan" not in format_summary(get_result(name))


def test_a_long_curve_is_written_exactly_and_without_pandas(tmp_path):
    code = (
        "import sys, numpy as np, fitpath.report.tables as tables; steps = np.arange(1, 100_001);"
        "tables.write_csv([{'step': steps, 'rmse': 1 / steps}] * 2, 'curve.csv');"
        "print('pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) == b"False\n"
    steps, scores = np.loadtxt(tmp_path / "curve.csv", delimiter=",", skiprows=1).T
    assert len(steps) == 200_000
    np.testing.assert_array_equal(scores, 1 / steps)
