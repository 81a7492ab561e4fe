"""Figures computed independently, and accuracy on public tables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_hastie_10_2, make_moons
from sklearn.ensemble import AdaBoostRegressor
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

from fitpath.solvers.trees import AdaBoostSolver


def create_booster(x, y, classes=2, algorithm="samme", rate=1.0, depth=1, **options):
    options |= {"algorithm": algorithm, "learning_rate": rate, "max_depth": depth}
    return AdaBoostSolver(x, y * 1.0, np.ones(len(y)), classes=classes, **options)


def compute_accuracies(path, x, y):
    return (path.compute_outputs(x).argmax(axis=2) == y).mean(axis=1)


@pytest.fixture(scope="module")
def moons():
    return train_test_split(*make_moons(500, noise=0.3, random_state=42), random_state=42)


@pytest.mark.parametrize(
    ("rate", "errors", "votes"),
    [
        (
            1.0,
            [0.109333, 0.190594, 0.370488, 0.415768, 0.439817],
            [2.097569, 1.446152, 0.530126, 0.340173, 0.241904],
        ),
        (
            0.5,
            [0.109333, 0.162964, 0.242660, 0.293415, 0.321848],
            [1.048784, 0.818168, 0.569076, 0.439429, 0.372647],
        ),
    ],
)
def test_boosted_svc(moons, rate, errors, votes):
    x, _, y, _ = moons
    booster = create_booster(x, y, rate=rate, learner=lambda: SVC(C=0.2, gamma=0.6))
    booster.advance(5)
    assert_allclose(booster.errors, errors, atol=5e-7)
    assert_allclose(booster.votes, votes, atol=5e-7)


@pytest.mark.parametrize(
    ("algorithm", "scores", "errors"),
    [
        ("samme", [0.9013, 0.880], [0.181333, 0.253318, 0.300506, 0.274292, 0.346809]),
        ("samme_r", [0.9413, 0.904], [0.181333, 0.275129, 0.283341, 0.354883, 0.317136]),
    ],
)
def test_boosted_stumps(moons, algorithm, scores, errors):
    x, x_test, y, y_test = moons
    booster = create_booster(x, y, algorithm=algorithm, rate=0.5)
    path = booster.advance(30)
    assert_allclose(booster.errors[:5], errors, atol=5e-7)
    actual = [compute_accuracies(path, x, y)[-1], compute_accuracies(path, x_test, y_test)[-1]]
    assert_allclose(actual, scores, atol=5e-5)


@pytest.mark.parametrize(
    ("algorithm", "errors"),
    [
        ("samme", [0.4593, 0.3451, 0.2252, 0.1767, 0.1160]),
        ("samme_r", [0.4593, 0.3022, 0.1287, 0.0929, 0.0594]),
    ],
)
def test_hastie(algorithm, errors):
    x, y = make_hastie_10_2(12000, random_state=1)
    path = create_booster(x[:2000], y[:2000] > 0, algorithm=algorithm).advance(400)
    assert_allclose(
        1 - compute_accuracies(path, x[2000:], y[2000:] > 0)[[0, 9, 49, 99, 399]], errors
    )


def split_table(table, target):
    """Training and test rows, the test rows being every fifth."""
    x = pd.get_dummies(table.drop(columns=target)).to_numpy(float)
    y, test = table[target].to_numpy(), np.arange(len(x)) % 5 == 4
    return x[~test], y[~test], x[test], y[test]


@pytest.mark.parametrize(
    ("name", "target", "rounds", "depth", "min_accuracy"),
    [("spam", "spam", 400, 1, 0.94), ("letter", "lettr", 100, 12, 0.96)],
)
def test_accuracy_on_public_tables(public_data, name, target, rounds, depth, min_accuracy):
    table = pd.read_csv(public_data / "real" / f"{name}.csv").drop(columns="test", errors="ignore")
    table[target], classes = pd.factorize(table[target], sort=True)
    x, y, x_test, y_test = split_table(table, target)
    booster = create_booster(x, y, len(classes), depth=depth)
    booster.advance(rounds)
    assert (
        booster.build_module().staged(x_test, -1)[0].argmax(axis=1) == y_test
    ).mean() >= min_accuracy


@pytest.mark.parametrize(("name", "target"), [("hitters", "Salary"), ("auto", "mpg")])
def test_r2_is_as_accurate_as_resampling(public_data, name, target):
    table = pd.read_csv(public_data / "real" / f"{name}.csv").drop(columns="name", errors="ignore")
    actual, expected = [], []
    for shift in range(5):
        x, y, x_test, y_test = split_table(table.dropna().iloc[shift:], target)
        actual.append(
            create_booster(x, y, 0, "r2", depth=3).advance(100).compute_outputs(x_test)[-1, :, 0]
            - y_test
        )
        reference = AdaBoostRegressor(n_estimators=100, random_state=0).fit(x, y)
        expected.append(reference.predict(x_test) - y_test)
    assert np.linalg.norm(np.concatenate(actual)) <= 1.02 * np.linalg.norm(np.concatenate(expected))
