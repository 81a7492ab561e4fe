import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit
from sklearn.utils.estimator_checks import check_estimator

import fitpath
from fitpath.settings.defaults import read_packaged_config

# As in scikit-learn's own gradient boosting, sampling and min_samples_leaf count rows.
EXPECTED_FAILURES = {
    f"check_sample_weight_equivalence_on_{kind}_data": "a weight does not act as repeated rows"
    for kind in ("dense", "sparse")
}
FEW_ROUNDS = {"n_estimators": 10, "learning_rate": 0.5, "cv": 0.2}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        fitpath.GBMRegressor(**FEW_ROUNDS),
        fitpath.GBMClassifier(**FEW_ROUNDS),
        pytest.param(fitpath.AutoRegressor(cv=0.2), marks=pytest.mark.slow),
        pytest.param(fitpath.AutoClassifier(cv=0.2), marks=pytest.mark.slow),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learns_checks_pass(estimator):
    results = check_estimator(estimator, expected_failed_checks=EXPECTED_FAILURES, on_fail=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_the_defaults_are_those_of_the_config():
    config = read_packaged_config("model/gbm") | {"monotone": None}
    arguments = fitpath.GBMRegressor().get_params()
    shared = arguments.keys() & config.keys()
    assert len(shared) > 8
    assert {key: arguments[key] for key in shared} == {key: config[key] for key in shared}


def test_auto_takes_a_frame_an_exposure_and_a_constraint():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"age": rng.uniform(size=300), "town": rng.choice(list("ab"), 300)})
    x["years"] = rng.uniform(1, 20, 300)
    y = rng.poisson(x.years * np.exp(x.age + (x.town == "b")))
    model = fitpath.AutoRegressor(objective="poisson", exposure="years", monotone={"age": 1})
    model = pickle.loads(pickle.dumps(model.fit(x, y)))
    assert list(model.members_) == ["lasso", "spline", "gbm"]
    rows = pd.DataFrame({"age": 0.5, "town": ["a", "b"], "years": [1, 10]})
    assert model.predict(rows) == pytest.approx([np.exp(0.5), 10 * np.exp(1.5)], rel=0.1)


def test_a_splitter_that_never_trains_on_the_latest_rows_gets_a_refit():
    x, y = np.arange(200.0)[:, None], np.repeat(["a", "b", "a", "b", "c"], 40)
    y[::20] = "c"
    model = fitpath.GBMClassifier(cv=TimeSeriesSplit(4), n_estimators=5, learning_rate=1).fit(x, y)
    assert model.module_.kind == "forest"
    assert model.module_.trees.covers[0] == pytest.approx(0.8 * len(x), rel=0.1)
