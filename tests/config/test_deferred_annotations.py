"""A user's class may have annotations that cannot be evaluated at run time."""

import math

import pytest

from fitpath.config.sources import ConfigSources
from fitpath.experiment.run import load_run_table, run_experiment
from fitpath.jobs.plan import build_plan

MODULE = """
from typing import TYPE_CHECKING

import torch

if TYPE_CHECKING:
    from numbers import Integral, Real


class Net(torch.nn.Linear):
    def __init__(self, n_inputs: Integral, n_outputs: Integral):
        super().__init__(n_inputs, n_outputs)


class Optimizer(torch.optim.SGD):
    def __init__(self, params, lr: Real):
        super().__init__(params, lr)
"""


@pytest.mark.parametrize(
    "override",
    ["+model._target_=annotated.Net", "+training.optimizer._target_=annotated.Optimizer"],
)
def test_a_type_checking_import_does_not_stop_training(override, tmp_path, monkeypatch):
    (tmp_path / "annotated.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    overrides = ["model=ols", "model.degree=1", "training=adam", "training.max_steps=5", override]
    [job] = build_plan(overrides, ConfigSources.find(), multirun=False).jobs
    settings = job.build_settings()
    assert math.isfinite(run_experiment(settings, load_run_table(settings)).metrics["test_rmse"])
