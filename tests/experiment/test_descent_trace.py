"""On a large table at lam=auto, one fold descends and the exact optimum is kept."""

import numpy as np
import pytest

from fitpath.trainers.linear import descent_trace


@pytest.fixture(autouse=True)
def trace_small_tables(monkeypatch):
    monkeypatch.setattr(descent_trace, "MIN_TRACED_CELLS", 0)


def generate_rows(model):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 4)) + rng.normal(size=(600, 1))
    signal = x @ [0.5, -0.5, 0.2, 0]
    if model == "logistic":
        return x, np.digitize(3 * signal + rng.logistic(size=600), [-1, 1]), {}
    return x, rng.poisson(np.exp(signal)), {"objective": "poisson"}


@pytest.mark.parametrize("model", ["logistic", "lasso"])
def test_the_curve_is_the_last_folds_and_the_model_is_exact(run_on_arrays, model):
    x, y, keys = generate_rows(model)
    keys["validation__learning_curve"] = True  # which refits
    traced, exact = (run_on_arrays(x, y, model, name, "kfold", **keys) for name in ("gd", "exact"))
    assert traced.status == "converged"
    np.testing.assert_array_equal(traced.train.values, exact.train.values)
    np.testing.assert_array_equal(traced.learning_curve.val, exact.learning_curve.val)

    steps = traced.curve.positions.astype(int)
    assert traced.metrics["best_step"] == steps[-1]
    keys = {"objective": keys.get("objective", "squared"), "training__max_steps": int(steps[-1])}
    keys |= {"lam": traced.metrics["lam"], "training__early_stopping": False}
    full = run_on_arrays(x, y, model, "gd", "kfold", **keys).curve
    indices = np.minimum(steps, len(full.positions)) - 1
    np.testing.assert_allclose(traced.curve.val, full.val[-1:, indices], rtol=1e-12)
    np.testing.assert_allclose(traced.curve.train, full.train[-1:, indices], rtol=1e-12)


def test_too_few_steps_to_settle_give_the_model_of_those_steps(run_on_arrays):
    x, y, _ = generate_rows("logistic")
    result = run_on_arrays(x, y, "logistic", "gd", "kfold", training__max_steps=3)
    assert result.status == "did not converge"
    assert result.curve.val.shape == (5, 3)
