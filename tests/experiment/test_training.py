"""The three ways to train agree with each other and with closed forms."""

from functools import partial

import numpy as np
import pytest
import torch

from fitpath import InputError
from fitpath.inference.predictor import Predictor
from fitpath.solvers.path import Status

MODELS = ["ols", "ridge", "lasso", "elasticnet", "logistic"]


class Net(torch.nn.Sequential):
    def __init__(self, n_inputs, n_outputs, hidden):
        layers = torch.nn.Linear(n_inputs, hidden), torch.nn.Tanh(), torch.nn.Dropout(0.01)
        super().__init__(*layers, torch.nn.Linear(hidden, n_outputs))


class Quartic(torch.nn.Module):
    def forward(self, weight):
        return (weight**4).sum() / 4


def make_problem(noisy_data, model, classes=3):
    x, y = noisy_data
    thresholds = np.quantile(y, np.arange(1, classes) / classes)
    return x, np.digitize(y, thresholds) if model == "logistic" else y


@pytest.mark.parametrize("model", MODELS)
def test_descent_converges_to_the_exact_fit(run_on_arrays, noisy_data, model):
    exact, descent = (
        run_on_arrays(*make_problem(noisy_data, model), model, t, degree=2, lam=8)
        for t in ("exact", "gd")
    )
    assert descent.status == exact.status == Status.CONVERGED
    actual, expected = descent.coefficients.standardised, exact.coefficients.standardised
    np.testing.assert_allclose(actual, expected, atol=1e-4 if model == "logistic" else 1e-6)
    assert ((actual == 0) == (expected == 0)).all()


def test_descent_on_more_terms_than_rows(run_on_arrays):
    x = np.random.default_rng(0).normal(size=(20, 90))
    exact, descent = (
        run_on_arrays(x, x[:, 3] - x[:, 8], "lasso", t, lam=1) for t in ("exact", "gd")
    )
    np.testing.assert_allclose(descent.coefficients.values, exact.coefficients.values, atol=1e-6)
    assert descent.metrics["duality_gap"] < 1e-7


def test_plain_descent_follows_its_closed_form(run_on_arrays, noisy_data):
    x, y = noisy_data
    keys = {"training__lr": 0.03, "training__momentum": False, "training__max_steps": 40}
    result = run_on_arrays(x, y, "ols", "gd", **keys)
    u, s, vt = np.linalg.svd((x - x.mean(0)) / x.std(0), full_matrices=False)
    expected = (1 - (1 - 0.03 * s**2 / 120) ** 40) * (y @ u) / s @ vt
    np.testing.assert_allclose(result.coefficients.standardised[1:, 0], expected)
    assert result.status == Status.NOT_CONVERGED
    assert "did not converge in 40 steps" in result.notes[0]


@pytest.mark.parametrize(("model", "classes"), [(m, 3) for m in MODELS] + [("logistic", 2)])
def test_autograd_with_plain_sgd_is_descent(run_on_arrays, noisy_data, model, classes):
    keys = {"degree": 2, "lam": 8, "training__max_steps": 12, "training__momentum": False}
    keys |= {"training__optimizer": partial(torch.optim.SGD), "validation__folds": 2}
    descent, autograd = (
        run_on_arrays(*make_problem(noisy_data, model, classes), model, t, "kfold", **keys)
        for t in ("gd", "adam")
    )
    np.testing.assert_allclose(autograd.curve.val, descent.curve.val, rtol=1e-10)
    np.testing.assert_allclose(
        autograd.coefficients.values, descent.coefficients.values, atol=1e-10
    )


@pytest.mark.parametrize("optimizer", [None, partial(torch.optim.LBFGS)])
def test_other_optimizers_near_the_optimum_in_any_units(run_on_arrays, noisy_data, optimizer):
    x, y = noisy_data
    keys = {"training__optimizer": optimizer, "training__max_steps": 5 if optimizer else 150}
    keys["training__batch_size"] = 120 if optimizer else 30
    result = run_on_arrays(x, 1e4 * y, "ridge", "adam", lam=5, **keys)
    exact = run_on_arrays(x, 1e4 * y, "ridge", lam=5)
    assert result.metrics["train_rmse"] == pytest.approx(exact.metrics["train_rmse"], rel=0.01)


def test_autograd_reports_divergence(run_on_arrays, noisy_data):
    with pytest.raises(InputError, match=r"diverged.*largest stable rate"):
        run_on_arrays(
            *noisy_data, "ols", "adam", training__lr=10, training__optimizer=torch.optim.SGD
        )


def test_a_penalty_of_ones_own_is_minimised(run_on_arrays, noisy_data):
    x, y = noisy_data
    keys = {"training__optimizer": torch.optim.SGD, "training__lr": 0.1, "training__max_steps": 300}
    result = run_on_arrays(x, y, "ridge", "adam", lam=2, penalty=Quartic, **keys)
    assert isinstance(result.model.module.head.penalty, Quartic)
    weights = result.coefficients.standardised[1:, 0]
    z = (x - x.mean(0)) / x.std(0)
    np.testing.assert_allclose(z.T @ (y - z @ weights), 2 * weights**3, atol=1e-3)


def test_a_module_of_ones_own_learns_repeats_and_reloads(
    run_on_arrays, noisy_data, tmp_path, monkeypatch
):
    monkeypatch.setattr("pkgutil.resolve_name", lambda name: Net)  # test files are not importable
    x, y = noisy_data
    keys = {
        "module": partial(Net, hidden=16),
        "training__max_steps": 80,
        "training__batch_size": 32,
    }
    first, second = (run_on_arrays(x, 1e5 + y, "net", "adam", "holdout", **keys) for _ in range(2))
    assert first.metrics == second.metrics
    assert first.metrics["val_rmse"] == pytest.approx(first.curve.val.min())
    assert (
        first.metrics["val_rmse"]
        < run_on_arrays(x, y, "ols", "exact", "holdout").metrics["val_rmse"]
    )
    assert next(iter(first.importances)) == "x0"
    first.model.save(tmp_path)
    assert (Predictor.load(tmp_path).predict(x) == first.model.predict(x)).all()


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_a_clear_error(run_on_arrays, noisy_data):
    with pytest.raises(InputError, match="sees 0 GPUs"):
        run_on_arrays(*noisy_data, training__device="cuda")


def test_logistic_folds_stop_once_they_have_settled_and_the_refit_converges(
    run_on_arrays, noisy_data
):
    x, y = noisy_data
    y = np.where(y + np.random.default_rng(1).normal(0, 4, 120) > -15, "high", "low")
    default, whole, exact = (
        run_on_arrays(x, y, "logistic", training, "kfold", degree=2, l1_ratio=0, **keys)
        for training, keys in (
            ("gd", {}),
            ("gd", {"training__early_stopping": False}),
            ("exact", {}),
        )
    )
    assert len(default.curve.positions) < len(whole.curve.positions)
    assert default.status == "converged"
    np.testing.assert_allclose(default.train.values, exact.train.values, atol=1e-4)
    np.testing.assert_array_equal(default.out_of_fold.values, exact.out_of_fold.values)
