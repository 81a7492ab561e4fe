"""An ordinary training loop: mini-batches, autograd and any torch.optim optimizer."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fitpath.inference.arrays import Floats
from fitpath.inference.errors import InputError
from fitpath.inference.penalties import Penalty
from fitpath.inference.threads import limit_torch_threads
from fitpath.solvers.losses import Loss
from fitpath.solvers.path import Status
from fitpath.solvers.sparse import Features
from fitpath.solvers.squared.descent import TOLERANCE

DIVERGENCE_FACTOR = 1e4  # a loss this many times the first has diverged
# Rows times parameters in a batch. Below it threads gain nothing, and on busy cores they spin.
MIN_THREADED_PRODUCTS = 1 << 22


@dataclass(frozen=True)
class ModulePath:
    """A `ModelPath` of torch modules, one for each epoch."""

    modules: list[nn.Module]

    def __len__(self) -> int:
        return len(self.modules)

    def __getitem__(self, models: slice) -> ModulePath:
        return ModulePath(self.modules[models])

    def compute_outputs(self, features: Features) -> Floats:
        with torch.no_grad():
            return np.stack(
                [module(torch.from_numpy(np.asarray(features))).numpy() for module in self.modules]
            )


@dataclass(frozen=True)
class Objective:
    """The mean loss + lam / n * the penalty of each weight matrix; biases are not penalised.

    `x` is (rows, terms); the float `y`, `weight` and `offset` are (rows,). The loss is divided by
    the square of `unit`, a scale in the unit of `y`.
    """

    x: Tensor
    y: Tensor
    weight: Tensor
    loss: Loss
    lam: float
    penalty: nn.Module
    unit: float = 1.0
    offset: Tensor | None = None

    def __post_init__(self) -> None:
        self.penalty.to(self.x.device)

    def compute_mean_loss(self, module: nn.Module, rows: Tensor | slice) -> Tensor:
        """Return the weighted mean loss of `rows`, an unbiased estimate of that of all rows."""
        outputs = module(self.x[rows])
        if self.offset is not None:
            outputs = outputs + self.offset[rows, None]
        losses: Tensor = self.loss(outputs, self.y[rows]) / self.unit**2
        return (losses * self.weight[rows]).mean() / self._mean_weight

    @cached_property
    def _mean_weight(self) -> Tensor:
        return self.weight.mean()


class AutogradSolver:
    """An `IterativeSolver` whose step is an epoch: with one batch and plain SGD, a descent step.

    `advice` ends the error message if training diverges.
    """

    def __init__(
        self,
        module: nn.Module,
        objective: Objective,
        optimizer: Callable[[Iterable[nn.Parameter]], torch.optim.Optimizer],
        batch_size: int,
        seed: int,
        advice: str,
    ) -> None:
        self._module, self._objective = module.to(objective.x.device), objective
        self._batch_size, self._seed, self._advice = batch_size, seed, advice
        self._optimizer = optimizer(module.parameters())
        self._matrices = [p for p in module.parameters() if p.ndim > 1]
        self._strength = objective.lam / float(objective.weight.sum())
        # A proximal step gives exact zeros, but is valid only after a plain gradient step.
        is_plain_sgd = (
            type(self._optimizer) is torch.optim.SGD and not self._optimizer.defaults["momentum"]
        )
        self._prox = getattr(objective.penalty, "prox", None) if is_plain_sgd else None
        penalty = objective.penalty
        self._project = None
        if isinstance(penalty, Penalty) and penalty.kernel.is_constrained:
            self._project = penalty.project
        if self._project and isinstance(self._optimizer, torch.optim.LBFGS):
            # Projection after its inner iterations would end at a feasible point, not the optimum.
            raise InputError(
                "L-BFGS cannot solve for weights with sign constraints. "
                "Use training=exact, training=gd or another optimizer."
            )
        self._epoch, self._first_loss, self._first_change = 0, 0.0, 0.0
        self.ended: Status | None = None

    def advance(self, steps: int) -> ModulePath:
        """Return the modules after each of the next `steps` epochs, or fewer on convergence."""
        modules: list[nn.Module] = []
        device = self._objective.x.device
        batch_rows = min(self._batch_size, len(self._objective.y))
        is_small = batch_rows * len(self._flatten_parameters()) < MIN_THREADED_PRODUCTS
        with (
            torch.random.fork_rng([device] * (device.type == "cuda")),
            torch.enable_grad(),
            limit_torch_threads(1) if is_small else nullcontext(),
        ):
            while len(modules) < steps and not self.ended:
                self._run_epoch()
                self._module.zero_grad()
                modules.append(deepcopy(self._module).cpu().eval())
        return ModulePath(modules)

    def _run_epoch(self) -> None:
        self._epoch += 1
        row_count, previous = len(self._objective.y), self._flatten_parameters()
        # torch.manual_seed visits every kind of device, which takes longer than a small step.
        seed = self._seed * 1_000_003 + self._epoch
        torch.default_generator.manual_seed(seed)
        if previous.is_cuda:  # for a module's dropout
            torch.cuda.default_generators[previous.get_device()].manual_seed(seed)
        order = torch.randperm(row_count).to(previous.device)  # the CPU's order, on any device
        batches = order.tensor_split(-(-row_count // self._batch_size))
        # Reading each loss at once would make the CPU wait for the GPU at every batch.
        batch_losses = previous.new_empty(len(batches))
        for index, batch in enumerate(batches):
            closure = partial(self._compute_gradients, batch if len(batches) > 1 else slice(None))
            batch_losses[index] = self._optimizer.step(closure)
            self._apply_penalty()
        losses = batch_losses.tolist()
        change = float((self._flatten_parameters() - previous).abs().max())
        if self._epoch == 1:
            self._first_loss, self._first_change = max(losses[0], 1e-3 * np.mean(losses)), change
        if not (np.mean(losses) <= DIVERGENCE_FACTOR * self._first_loss and np.isfinite(change)):
            raise InputError(f"Training diverged at step {self._epoch}. {self._advice}")
        if change <= TOLERANCE * self._first_change:
            self.ended = Status.CONVERGED

    def _apply_penalty(self) -> None:
        """Take the proximal step if there is one; otherwise project onto the constraints."""
        size = self._optimizer.param_groups[0]["lr"] * self._strength
        for matrix in self._matrices:
            if self._prox and size:
                matrix.data = self._prox(matrix.data, size)
            elif self._project:
                matrix.data = self._project(matrix.data)

    def _compute_gradients(self, rows: Tensor | slice) -> Any:
        self._optimizer.zero_grad()
        loss = self._objective.compute_mean_loss(self._module, rows)
        if self._strength and not self._prox:
            loss = loss + self._strength * sum(map(self._objective.penalty, self._matrices))
        torch.autograd.backward(loss)
        return loss.detach()

    def _flatten_parameters(self) -> Tensor:
        return nn.utils.parameters_to_vector(self._module.parameters()).detach()
