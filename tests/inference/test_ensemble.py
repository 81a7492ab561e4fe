import copy
import importlib
import io
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyRegressor
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fitpath import inference
from fitpath.inference.ensemble import Ensemble
from fitpath.inference.errors import InputError
from fitpath.inference.learners import Estimators
from fitpath.solvers.trees import AdaBoostSolver

X = np.random.default_rng(0).normal(size=(150, 3))
TARGET = X[:, 0] + X[:, 1] ** 2 + np.random.default_rng(1).normal(size=150) / 2
KINDS = {
    "samme": ("samme", None),
    "samme_r": ("samme_r", None),
    "r2": ("r2", None),
    "svc": ("samme", SVC),
    "wrapped samme_r": ("samme_r", lambda: DecisionTreeClassifier(max_depth=2)),
    "wrapped r2": ("r2", lambda: DecisionTreeRegressor(max_depth=3)),
}
kinds = pytest.mark.parametrize("kind", KINDS)


def fit_ensemble(algorithm, learner=None, rounds=6):
    classes, y = (0, TARGET) if algorithm == "r2" else (3, np.digitize(TARGET, [0, 1.5]) * 1.0)
    options = {"algorithm": algorithm, "learning_rate": 0.5, "max_depth": 3, "learner": learner}
    booster = AdaBoostSolver(X, y, np.ones(len(y)), classes=classes, **options)
    booster.advance(rounds)
    return booster.build_module()


def compute_staged_medians(values, votes):
    learners = [DummyRegressor().fit([[0]], [value]) for value in values]
    ensemble = Ensemble(Estimators(learners), np.array(votes, float), 1, 0)
    return ensemble.staged(np.zeros((1, 1))).ravel()


def compute_lower_median(values, votes):
    return np.quantile(values, 0.5, axis=0, weights=votes, method="inverted_cdf")


def test_weighted_medians():
    assert compute_staged_medians([1, 2, 100], [1, 1, 3])[-1] == 100
    assert (
        compute_staged_medians([1, 3], [1, 1])[-1]
        == compute_staged_medians([3, 1], [0.1, 0.1])[-1]
        == 1
    )


@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(1, 4)), min_size=1, max_size=12))
def test_staged_medians_with_ties(pairs):
    values, votes = np.array(pairs).T
    expected = [compute_lower_median(values[:k], votes[:k]) for k in range(1, len(pairs) + 1)]
    assert_array_equal(compute_staged_medians(values, votes), expected)


@pytest.mark.parametrize("kind", ["samme", "r2", "svc", "wrapped r2"])
def test_stages_combine_the_single_learners(kind):
    ensemble = fit_ensemble(*KINDS[kind], rounds=20)
    x = np.random.default_rng(2).normal(size=(4100, 3))  # more than one block
    learner_predictions, votes = ensemble.predict_each_learner(x, 99), ensemble.votes.numpy()
    if "r2" in kind:
        expected = [
            compute_lower_median(learner_predictions[:k], votes[:k])[:, None]
            for k in (3, len(votes))
        ]
    else:
        expected = np.cumsum(np.eye(3)[learner_predictions.astype(int)] * votes[:, None, None], 0)[
            [2, -1]
        ]
    assert_allclose(ensemble.staged(x)[[2, -1]], expected)


@kinds
def test_forward_is_the_last_stage(kind):
    ensemble = fit_ensemble(*KINDS[kind])
    stages = ensemble.staged(X)
    assert len(stages) == len(ensemble)
    assert_array_equal(ensemble(torch.tensor(X, requires_grad=True)), stages[-1])
    assert_array_equal(ensemble.staged(np.asfortranarray(X), 1, 3), stages[1:3])
    assert ensemble(torch.ones(2, 3, dtype=torch.float32)).dtype == torch.float64
    assert ensemble(torch.ones(0, 3)).shape == (0, stages.shape[2])
    with pytest.raises(InputError, match="rows of 3 inputs"):
        ensemble(torch.ones(2, 2))


@kinds
def test_an_ensemble_round_trips_through_saving_and_copying(kind, tmp_path):
    ensemble, smaller = fit_ensemble(*KINDS[kind], rounds=3), fit_ensemble(*KINDS[kind], rounds=1)
    ensemble.save(tmp_path / "model")
    torch.save(ensemble.state_dict(), state := io.BytesIO())
    smaller.load_state_dict(torch.load(io.BytesIO(state.getvalue()), weights_only=True))
    copies = copy.deepcopy(ensemble), pickle.loads(pickle.dumps(ensemble))
    for restored in Ensemble.load(tmp_path / "model"), smaller, *copies:
        assert_array_equal(restored.staged(X), ensemble.staged(X))
    wrapped = ("scikit-learn", "skops") if KINDS[kind][1] else ()
    assert ensemble.requirements == ("numba", *wrapped)


@pytest.mark.parametrize(
    ("kind", "learner_arrays"),
    [
        ("r2", "roots depths columns thresholds lefts leaves values owners"),
        ("svc", "classes chances _extra_state"),
    ],
)
def test_stored_array_names_are_fixed(kind, learner_arrays, tmp_path):
    fit_ensemble(*KINDS[kind], rounds=1).save(tmp_path)
    expected = {"votes", "inputs", "classes", *(f"learners.{n}" for n in learner_arrays.split())}
    with np.load(tmp_path / "ensemble.npz") as arrays:
        assert set(arrays) == expected


CUSTOM_LEARNER = """
import numpy as np

class Centroids:
    def fit(self, x, y, sample_weight):
        self.centres = np.array([np.average(x[y == k], 0, sample_weight[y == k]) for k in range(3)])

    def predict(self, x):
        return np.linalg.norm(x[:, None] - self.centres, axis=2).argmin(axis=1)
"""


def test_a_custom_learner_is_saved(tmp_path, monkeypatch):
    (tmp_path / "custom_learner.py").write_text(CUSTOM_LEARNER)
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        ensemble = fit_ensemble("samme", importlib.import_module("custom_learner").Centroids)
        ensemble.save(tmp_path)
        assert_array_equal(Ensemble.load(tmp_path).staged(X), ensemble.staged(X))
    del sys.modules["custom_learner"]
    with pytest.raises(InputError, match="custom_learner"):
        Ensemble.load(tmp_path)


@pytest.mark.parametrize("function", [os.getcwd, np.load, subprocess.Popen])
def test_an_archive_may_not_name_any_callable(function):
    import skops.io

    learner = DummyRegressor().fit([[0]], [0])
    learner.predict = function
    archive = np.frombuffer(skops.io.dumps([learner]), np.uint8).copy()
    with pytest.raises(InputError, match=function.__name__):
        Estimators().set_extra_state(torch.from_numpy(archive))
    with pytest.raises(InputError, match=function.__name__):
        Estimators([learner]).state_dict()


PREDICT = """
import sys, pathlib, numpy
sys.modules.update(fitpath=None, sklearn=None, skops=None)
from bundled.ensemble import Ensemble
numpy.save("actual.npy", Ensemble.load(pathlib.Path()).staged(numpy.load("x.npy")))
"""


@pytest.mark.long
def test_bundled_code_predicts_without_a_writable_cache(tmp_path):
    ensemble, code = fit_ensemble("r2"), tmp_path / "bundled"
    ensemble.save(tmp_path)
    np.save(tmp_path / "x.npy", X)
    shutil.copytree(
        Path(inference.__file__).parent, code, ignore=shutil.ignore_patterns("__pycache__")
    )
    blocked = code / "__pycache__"
    blocked.touch()  # a file in place of the directory stops even the superuser
    caches = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    subprocess.run(
        [sys.executable, "-c", PREDICT], cwd=tmp_path, env=os.environ | caches, check=True
    )
    assert_array_equal(np.load(tmp_path / "actual.npy"), ensemble.staged(X))
