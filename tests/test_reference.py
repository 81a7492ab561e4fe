"""Each preset, through the real command, against independent NumPy and sklearn values."""

import csv
from decimal import Decimal

import numpy as np
import pytest
from sklearn.linear_model import Ridge


@pytest.fixture
def run_preset(bench):
    """Return a function that runs a preset, and returns its logged table and its stdout."""

    def run(name):
        process = bench.run("train", f"experiment={name}")
        (table,) = bench.directory.rglob(f"{name}.csv")
        assert table.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
        with table.open() as file:
            return list(csv.DictReader(file)), " ".join(process.stdout.split())

    return run


def select_rows(rows, /, **expected):
    return [row for row in rows if all(row[key] == value for key, value in expected.items())]


def assert_column(rows, column, expected):
    assert_digits_match([float(row[column]) for row in rows], expected)


def assert_digits_match(values, expected):
    """Compare `values` with `expected`, each to the precision written there."""
    assert list(values) == [
        pytest.approx(float(text), rel=0, abs=0.5001 * 10.0 ** Decimal(text).as_tuple().exponent)
        for text in expected.split()
    ]


def test_degree(run_preset):
    rows, text = run_preset("degree")
    assert_column(rows, "degree", "1 2 3 5 7 9 11 13 15 17")
    assert_column(rows, "parameters", "2 3 4 6 8 10 12 14 16 18")
    assert_column(
        rows, "train", "0.5304 0.5257 0.3824 0.2081 0.1563 0.1202 0.1157 0.1013 0.0804 0.0000"
    )
    assert_column(
        rows, "test", "0.8490 0.8606 0.7029 0.3080 0.7245 2.0056 9.9155 244.80 2613.46 174523.7"
    )
    assert_column([rows[3], rows[8]], "largest_weight", "5.218 2.569e5")
    assert "Degree 5 does best on new rows, at 0.3080." in text


def test_ridge(run_preset):
    rows, text = run_preset("ridge")
    assert_column(rows, "lam", "0 1e-6 1e-4 1e-3 1e-2 0.1 1 3 10 100")
    assert_column(
        rows, "train", "0.0804 0.1197 0.1273 0.1351 0.1783 0.2818 0.3678 0.4291 0.5192 0.6442"
    )
    assert_column(
        rows, "test", "2613.46 2.2723 1.1018 0.4488 0.3757 0.5394 0.8585 0.8423 0.8111 0.8169"
    )
    assert_column(rows[4:5], "largest_weight", "4.233")
    assert_column(rows[4:5], "l2_norm", "5.820")
    assert "lowest at lam 0.01: 0.3757" in text


def test_sparsity(run_preset):
    rows, text = run_preset("sparsity")
    ridge = select_rows(rows, model="ridge")
    exact, descent = (select_rows(rows, model="lasso", training=name) for name in ("exact", "gd"))
    assert_column(ridge, "test", "0.3757 0.5394 0.8585")
    assert_column(ridge, "l1_norm", "16.237 5.041 2.133")
    assert_column(exact, "test", "0.5237 0.5216 0.7826")
    assert_column(descent, "test", "0.4926 0.5216 0.7826")
    assert [row["powers_kept"] for row in exact] == ["1 3 4 7 8 15", "1 2 3 8 9", "1 2 5"]
    assert [row["powers_kept"] for row in descent] == ["1 2 3 4 5 7 8 15", "1 2 3 8 9", "1 2 5"]
    for row in exact[1], descent[1]:
        assert_digits_match(map(float, row["weights"].split()), "1.629 -0.196 -1.816 0.153 0.702")
    assert [row["status"] for row in descent] == ["did not converge", "converged", "converged"]
    assert "At lam 0.01, plain gradient descent did not converge" in text


def test_data_size(run_preset):
    rows, _ = run_preset("data_size")
    low, high = select_rows(rows, degree="5"), select_rows(rows, degree="15")
    assert_column(high, "rows", "18 30 60 120 400 2000")
    assert_column(high, "train", "0.0804 0.1495 0.1613 0.1855 0.2076 0.2196")
    assert_column(high, "test", "2613.46 0.3197 0.2424 0.2222 0.2202 0.2102")
    assert_column(low, "test", "0.3080 0.2441 0.2399 0.2448 0.2441 0.2374")


def test_early_stopping(run_preset):
    rows, text = run_preset("early_stopping")
    steps = select_rows(rows, note="") + select_rows(rows, note="last")
    assert_column(steps, "step", "100 1000 5000 20000 50000 100000")
    assert_column(steps, "train", "0.4917 0.3907 0.3040 0.2131 0.1785 0.1702")
    assert_column(steps, "validation", "0.7995 0.5343 0.6047 0.2559 0.7530 0.8674")
    assert_column(steps, "test", "0.6785 0.4969 0.4125 0.2795 0.4195 0.4635")
    notable = select_rows(rows, note="false minimum") + select_rows(rows, note="kept")
    assert_column(notable, "step", "1552 19283")
    assert_column(notable, "test", "0.4562 0.2800")
    assert_column(notable[1:], "validation", "0.2541")
    assert "1.66 times better" in text


def compute_ridge_ratio(row_count, seed):
    """Return the test RMSE at the lam that six folds choose, divided by the lowest test RMSE."""
    rng = np.random.default_rng(seed)
    x = np.r_[np.sort(rng.uniform(-2.5, 2.5, row_count)), np.linspace(-2.5, 2.5, 400)]
    y = np.sin(2.2 * x) + 0.35 * x + rng.normal(0, 0.22, len(x))
    powers, rows = x[:, None] ** np.arange(1, 16), np.arange(row_count)

    def compute_rmse(train, test):
        terms = (powers - powers[train].mean(axis=0)) / powers[train].std(axis=0)
        lams = [1e-6, 1e-4, 1e-3, 1e-2, 0.1, 1, 10]
        targets = np.tile(y[train, None], len(lams))
        predicted = (
            Ridge(np.array(lams), solver="svd").fit(terms[train], targets).predict(terms[test])
        )
        return np.sqrt(np.mean((predicted - y[test, None]) ** 2, axis=0))

    folds = np.array_split(np.random.default_rng(0).permutation(row_count), 6)
    validation = np.mean([compute_rmse(np.delete(rows, fold), fold) for fold in folds], axis=0)
    test = compute_rmse(rows, np.arange(row_count, len(x)))
    return test[validation.argmin()] / test.min()


@pytest.mark.long
def test_cross_validation(run_preset):
    rows, text = run_preset("cross_validation")
    ratios = {count: [compute_ridge_ratio(count, s) for s in range(7, 17)] for count in (18, 60)}
    for count, values in ratios.items():
        assert (
            f"Over 10 seeds of {count} rows, the pick's test error is {min(values):.2f} to "
            f"{max(values):.2f} times the best (median {np.median(values):.2f})."
        ) in text
    small, large = select_rows(rows, rows="18"), select_rows(rows, rows="60")
    assert_column(small, "lam", "1e-6 1e-4 1e-3 1e-2 0.1 1 10")
    assert_column(small, "validation", "27.452 7.7323 2.3136 2.4783 1.1319 0.6285 0.5823")
    assert_column(large, "validation", "0.2999 0.2451 0.2330 0.2391 0.2703 0.4075 0.5814")
    picked, hindsight = (
        select_rows(rows, note="picked"),
        select_rows(rows, note="best on test, in hindsight"),
    )
    assert [float(row["lam"]) for row in picked + hindsight] == [10, 1e-3, 1e-2, 1e-4]
    assert_column(picked + hindsight, "test", "0.8111 0.2162 0.3757 0.2144")


@pytest.mark.long
def test_boosted_svc(run_preset):
    rows, _ = run_preset("boosted_svc")
    full, half = select_rows(rows, learning_rate="1.0"), select_rows(rows, learning_rate="0.5")
    assert_column(full, "error", "0.109333 0.190594 0.370488 0.415768 0.439817")
    assert_column(full, "vote", "2.097569 1.446152 0.530126 0.340173 0.241904")
    assert_column(half, "error", "0.109333 0.162964 0.242660 0.293415 0.321848")
    assert_column(half, "vote", "1.048784 0.818168 0.569076 0.439429 0.372647")


def test_boosted_stumps(run_preset):
    rows, _ = run_preset("boosted_stumps")
    assert [row["algorithm"] for row in rows] == ["samme", "samme_r"]
    assert_column(rows, "train_accuracy", "0.9013 0.9413")
    assert_column(rows, "test_accuracy", "0.880 0.904")
    samme, samme_r = ([float(row[f"error_{n}"]) for n in range(1, 6)] for row in rows)
    assert_digits_match(samme, "0.181333 0.253318 0.300506 0.274292 0.346809")
    assert_digits_match(samme_r, "0.181333 0.275129 0.283341 0.354883 0.317136")


def test_hastie(run_preset):
    rows, _ = run_preset("hastie")
    assert_column(rows, "rounds", "1 10 50 100 400 " * 2)
    assert_column(
        select_rows(rows, algorithm="samme"), "test_error", "0.4593 0.3451 0.2252 0.1767 0.1160"
    )
    assert_column(
        select_rows(rows, algorithm="samme_r"), "test_error", "0.4593 0.3022 0.1287 0.0929 0.0594"
    )


@pytest.mark.long
def test_label_noise(run_preset):
    from sklearn.datasets import make_hastie_10_2
    from sklearn.ensemble import GradientBoostingClassifier

    rows, stdout = run_preset("label_noise")
    assert_column(rows, "label_noise", "0.0 0.1 0.2 0.3")
    x, y = make_hastie_10_2(12_000, random_state=1)
    is_flipped = np.random.default_rng(1).random(2000) < 0.2
    peer = GradientBoostingClassifier(n_estimators=400, learning_rate=0.5, max_depth=1)
    peer.fit(x[:2000], np.where(is_flipped, -y[:2000], y[:2000]))
    # LightGBM bins the columns and penalizes the leaves, so the errors are only close.
    expected = 1 - peer.score(x[2000:], y[2000:])
    assert float(rows[2]["gbm_test_error"]) == pytest.approx(expected, abs=0.02)
    for model in ("adaboost", "gbm"):
        assert (np.diff([float(row[f"{model}_test_error"]) for row in rows]) > 0).all()
    assert "later rounds raise the test error" in stdout
