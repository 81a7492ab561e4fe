"""What a linear fit starts from, and what each of its two stages yields."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from torch import nn

from fitpath.features.design import Design, DesignConfig
from fitpath.features.linear_design import LinearDesign
from fitpath.features.partition import RowPartition
from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.basis import Basis
from fitpath.inference.linear import Linear
from fitpath.inference.network import CustomModule, Network
from fitpath.inference.penalties import Penalty
from fitpath.inference.predictor import Predictor
from fitpath.progress import create_counter
from fitpath.reading.table import Table
from fitpath.selection.cross_validation import CrossValidator
from fitpath.selection.curve import Curve
from fitpath.selection.metrics import Metric
from fitpath.selection.scoring import Scorer, create_row_scorer, create_squared_error_scorer
from fitpath.settings import Settings
from fitpath.solvers.losses import Loss, SquaredLoss
from fitpath.solvers.path import LinearPath, ModelPath, Status
from fitpath.trainers.linear.extrapolation import build_guard, compute_scoring_bounds

MIN_PARTITIONED_ROWS = 10_000  # below this, the folds' own passes take less time than sharing


@dataclass(frozen=True, kw_only=True)
class LinearProblem:
    """Minimize the summed `loss` + lam * penalty over the weights of a basis's terms."""

    table: Table
    settings: Settings
    validator: CrossValidator
    config: DesignConfig
    loss: Loss
    build_basis: Callable[[Design], Basis]
    create_penalty: Callable[[LinearDesign], Penalty]
    create_module: Callable[[LinearDesign], CustomModule] | None = None  # replaces the linear head
    is_guarded: bool = False  # whether predictions are bounded; the basis must be polynomial

    @property
    def is_quadratic(self) -> bool:
        """Whether the solvers need only the rows' sufficient statistics."""
        return isinstance(self.loss, SquaredLoss)

    def build_designs(self, row_sets: Sequence[Ints], clip_quantiles: Floats) -> list[LinearDesign]:
        """Return a design for each set of training rows."""
        config = replace(self.config, clip_quantiles=clip_quantiles)
        if len(row_sets[-1]) >= MIN_PARTITIONED_ROWS and not clip_quantiles.any():
            folds, map_chunks = self.validator.folds, self.validator.map
            partition = RowPartition.from_folds(self.table, row_sets[-1], folds, map_chunks)
            config = replace(config, partition=partition)
        stage = "summing clipped rows" if clip_quantiles.any() else "summing rows"
        count_rows = create_counter(self.validator.progress, stage, sum(map(len, row_sets)))

        def build_design(rows: Ints, pooled: LinearDesign | None = None) -> LinearDesign:
            design = LinearDesign(self.table, rows, config, self.build_basis, count_rows, pooled)
            design.scoring_bounds = compute_scoring_bounds(design) if self.is_guarded else None
            return design

        if config.partition is None:
            return self.validator.map(build_design, row_sets)
        pooled = build_design(row_sets[-1])
        return [*self.validator.map(partial(build_design, pooled=pooled), row_sets[:-1]), pooled]

    def compute_null_curvature(self, design: LinearDesign) -> float:
        """Return the bound on the loss's second derivative, or else its mean at the null model."""
        if self.loss.max_curvature is not None:
            return self.loss.max_curvature
        y, weight = design.transform_target(design.rows), design.get_loss_weights(design.rows)
        offsets = design.training_offsets
        intercept = self.loss.fit_null_model(y, weight, offsets)[0]
        outputs = intercept + (np.zeros(len(y)) if offsets is None else offsets)
        return float(np.average(self.loss.compute_gradient_hessian(outputs, y)[1], weights=weight))

    def create_scorer(
        self, design: LinearDesign, row_sets: Sequence[Ints], metric: Metric
    ) -> Scorer:
        """Return the fastest scorer for the paths of the exact solvers and of descent."""
        create = create_squared_error_scorer if self.is_quadratic else create_row_scorer
        return create(design, row_sets, metric)

    def create_head(self, design: LinearDesign, lam: float) -> Linear:
        """Return a linear module of zero weights, with the user's penalty if there is one."""
        factory = self.settings.model.penalty
        penalty: nn.Module = factory() if factory else self.create_penalty(design)
        return Linear(design.feature_count, self.loss.class_count, lam, penalty)

    def build_network(self, design: LinearDesign, model: ModelPath, lam: float) -> Network:
        """Return a path of one model as a torch module."""
        if not isinstance(model, LinearPath):  # autograd's models are modules already
            return Network(design.basis, model.modules[0]).eval()  # type: ignore[attr-defined]
        head = self.create_head(design, lam)
        head.weight.detach().numpy()[:] = model.weights[0]
        head.bias.detach().numpy()[:] = model.intercepts[0]
        return Network(design.basis, head).eval()

    def build_predictor(self, design: LinearDesign, model: ModelPath, lam: float) -> Predictor:
        """Return a path of one model as a predictor of raw rows."""
        network = self.build_network(design, model, lam)
        if self.is_guarded:
            weights = None if self.create_module else network.head.state_dict()["weight"].numpy()
            network.guard = build_guard(design, weights)
        return design.build_predictor(network)


@dataclass(frozen=True)
class LambdaChoice:
    """The first stage: the chosen lam and clipping."""

    lam: float
    clip_quantiles: Floats
    designs: Sequence[LinearDesign]  # by CrossValidator.list_training_rows
    path: Curve | None = None
    fold_optima: Sequence[ModelPath] = ()  # empty where the exact path was not needed
    optimal_loss: float | None = None  # the mean validation loss of those optima

    @property
    def design(self) -> LinearDesign:
        """That of the kept model."""
        return self.designs[-1]


@dataclass(frozen=True, kw_only=True)
class LinearSolution:
    """The second stage: the kept model and the folds' models, each as a path of one."""

    model: ModelPath
    fold_models: Sequence[ModelPath]
    status: Status
    duality_gap: float | None = None
    curve: Curve | None = None
    step_count: int = 0
    step_limit: int = 0  # 0 where an exact solver made the model
