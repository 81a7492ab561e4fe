"""training=adam: autograd trains the weights of the terms and penalties that smoothing chose."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch

from fitpath.features.spline_design import SplineDesign
from fitpath.inference.linear import Linear
from fitpath.inference.links import IdentityLink
from fitpath.inference.penalties import ElasticNetPenalty
from fitpath.memory import require_memory
from fitpath.settings import TrainingSettings
from fitpath.solvers.autograd import AutogradSolver, Objective
from fitpath.solvers.losses import Loss
from fitpath.solvers.path import LinearPath, Status
from fitpath.trainers.spline.model import SplineModel, SplinePath

DEFAULT_RATE = 0.01  # in the unit of the outputs


class SplineAutogradSolver:
    """An `IterativeSolver` whose step is an epoch. It trains the weights of `model` from zero."""

    def __init__(
        self, design: SplineDesign, model: SplineModel, loss: Loss, training: TrainingSettings
    ) -> None:
        rows, basis, offsets = design.rows, model.basis, design.training_offsets
        cell_count = 2 * design.config.design_count * len(rows) * len(basis.terms)
        require_memory(cell_count, f"Holding {len(rows):,} rows")
        x = design.compute_terms(basis, rows)
        y, weight = design.transform_target(rows), design.get_loss_weights(rows)
        penalties = model.penalties[basis.term_groups]
        # One rate suits all the weights only if their curvatures are alike.
        self._scales = ((weight @ x**2 + penalties) / weight.sum()) ** -0.5
        signs = [model.groups[group].sign for group in basis.term_groups]
        penalty = ElasticNetPenalty(0, penalties * self._scales**2, signs)
        head = Linear(len(basis.terms), loss.class_count, 1.0, penalty)
        head.bias.detach().numpy()[:] = loss.fit_null_model(y, weight, offsets)

        def to_tensor(values: np.ndarray) -> torch.Tensor:
            return torch.from_numpy(values).contiguous().to(training.device)

        offset = None if offsets is None else to_tensor(offsets)
        tensors = to_tensor(x * self._scales), to_tensor(y), to_tensor(weight)
        objective = Objective(*tensors, loss, 1.0, penalty, offset=offset)
        factory = training.optimizer or torch.optim.Adam
        rate = DEFAULT_RATE
        if (
            isinstance(loss.link, IdentityLink)
            and getattr(factory, "func", None) is not torch.optim.SGD
        ):
            rate *= float(y.std()) or 1.0  # Adam's steps are about as large as its rate
        rate = getattr(factory, "keywords", {}).get("lr", rate)
        optimizer = partial(factory, lr=rate if training.lr == "auto" else training.lr)
        self._model = model
        self._solver = AutogradSolver(
            head, objective, optimizer, training.batch_size, training.seed, "Lower training.lr."
        )

    @property
    def ended(self) -> Status | None:
        """Why no further epoch can be run, or None."""
        return self._solver.ended

    def advance(self, steps: int) -> SplinePath:
        """Return the models after each of the next `steps` epochs, or fewer on convergence."""
        models = []
        for head in self._solver.advance(steps).modules:
            weights, bias = (head.state_dict()[name].numpy()[None] for name in ("weight", "bias"))
            linear = LinearPath(weights * self._scales, bias, self._model.linear.logistic)
            models.append(replace(self._model, linear=linear))
        return SplinePath(models)
