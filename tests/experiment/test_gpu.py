"""training.device=cuda gives the CPU's model, which then predicts and loads without a GPU."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from fitpath.inference.predictor import Predictor

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

ADAM = {"training": "adam", "training__max_steps": 8, "lam": 1}
CASES = {
    "qr": {"model": "ridge", "degree": 1},
    "gram": {"model": "lasso", "degree": 3},
    "descent": {"model": "elasticnet", "degree": 2, "training": "gd"},
    "missing": {"model": "ridge", "degree": 2},
    "classes": {"model": "logistic", "degree": 2},
    "adam": {"model": "lasso", "degree": 2, **ADAM},
    "adam classes": {"model": "logistic", "degree": 1, **ADAM},
    "adam poisson": {"model": "ridge", "degree": 1, "objective": "poisson", **ADAM},
    "adam monotone": {"model": "ridge", "degree": 1, "monotone": {"x1": 1}, **ADAM},
    "proximal": {
        "model": "lasso",
        "degree": 2,
        "penalty_factors": {"x0": 0},
        "training__optimizer": partial(torch.optim.SGD),
        **ADAM,
    },
    "lbfgs": {
        "model": "ridge",
        "degree": 2,
        "training__optimizer": partial(torch.optim.LBFGS),
        "training__batch_size": 20_000,
        **ADAM,
    },
    "spline": {"model": "spline", "training": "adam", "training__max_steps": 4},
    "module": {"model": "ridge", "degree": 1, **ADAM},
}


class Perceptron(nn.Sequential):
    def __init__(self, n_inputs, n_outputs):
        super().__init__(nn.Linear(n_inputs, 8), nn.Tanh(), nn.Linear(8, n_outputs))


@pytest.mark.parametrize("name", CASES)
def test_cuda_gives_the_same_fit(name, run_on_arrays, tmp_path):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(12_000, 4))).add_prefix("x")
    y = np.exp(0.3 * (x["x0"] * x["x1"] - x["x2"] + rng.normal(size=len(x)))).to_numpy()
    x["level"] = pd.Categorical(rng.choice(list("abc"), len(x)))
    if name == "missing":
        x.loc[::9, "x0"] = np.nan
    if "classes" in name:
        y = np.array(list("abc"))[np.digitize(y, [0.8, 1.2])]
    options = {"validation": "kfold", "table": {"weight": rng.uniform(0.5, 2, len(x))}}
    options |= CASES[name] | ({"module": partial(Perceptron)} if name == "module" else {})
    cuda_state = torch.cuda.get_rng_state()

    expected = run_on_arrays(x, y, **options)
    torch.cuda.reset_peak_memory_stats()
    idle_bytes = torch.cuda.memory_allocated()
    actual = run_on_arrays(x, y, training__device="cuda", **options)

    assert torch.cuda.max_memory_allocated() > idle_bytes
    assert torch.equal(torch.cuda.get_rng_state(), cuda_state)
    np.testing.assert_allclose(actual.out_of_fold.values, expected.out_of_fold.values, atol=1e-6)
    actual.model.save(tmp_path)
    predictions = Predictor.load(tmp_path).predict(actual.table.x)
    np.testing.assert_allclose(predictions, expected.train.values, atol=1e-6)
