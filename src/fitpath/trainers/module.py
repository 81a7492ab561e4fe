"""A torch module of the user's own, trained by autograd on standardized polynomial terms."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from fitpath.features.linear_design import LinearDesign
from fitpath.inference.errors import InputError
from fitpath.inference.network import CustomModule
from fitpath.reading.table import Table
from fitpath.selection.folds import Fold
from fitpath.solvers.losses import Loss
from fitpath.trainers.linear import LinearTrainer
from fitpath.trainers.linear.problem import LinearProblem


class ModuleTrainer(LinearTrainer):
    """`model.module` takes `n_inputs` and `n_outputs`, and replaces the linear head."""

    has_objective = has_monotone = False

    def __post_init__(self) -> None:
        if isinstance(self.settings.model.lam, list):
            raise InputError("A module of your own takes one model.lam; sweep to choose it.")
        if self.settings.training.name != "adam":
            raise InputError("A module of your own needs autograd: add training=adam.")
        super().__post_init__()

    @property
    def lam(self) -> Any:
        return 0.0 if self.settings.model.lam == "auto" else self.settings.model.lam

    def create_problem(self, table: Table, folds: Sequence[Fold], loss: Loss) -> LinearProblem:
        problem = super().create_problem(table, folds, loss)
        config = replace(problem.config, use_reference_level=self.settings.model.lam == 0)
        return replace(problem, config=config, create_module=self._create_module)

    def _create_module(self, design: LinearDesign) -> CustomModule:
        factory, class_count = self.settings.model.module, len(design.table.classes)
        module_class = getattr(factory, "func", factory)
        sizes = {"n_inputs": design.feature_count, "n_outputs": max(1, class_count)}
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.settings.training.seed)
            target = f"{module_class.__module__}:{module_class.__qualname__}"
            module = CustomModule(target, getattr(factory, "keywords", {}) | sizes)
        if not class_count:
            module.offset.fill_(design.statistics.intercept)
            module.scale.fill_(design.output_scale)
        return module
