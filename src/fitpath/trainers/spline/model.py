"""A spline model's terms and weights, and a path of such models."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch

from fitpath.features.spline_design import BLOCK_CELLS, MIN_BLOCK_ROWS, TermGroup
from fitpath.inference.arrays import Floats
from fitpath.inference.linear import Linear
from fitpath.inference.network import Network
from fitpath.inference.spline import SplineBasis
from fitpath.solvers.path import LinearPath
from fitpath.solvers.sparse import Features


@dataclass(frozen=True, eq=False)
class SplineModel:
    """One point of the path. A group that has vanished has an infinite penalty and zero weights."""

    groups: list[TermGroup]
    basis: SplineBasis
    linear: LinearPath  # of one model
    penalties: Floats  # (groups,)
    freedom: float  # the effective number of weights


@dataclass(frozen=True)
class SplinePath:
    """A `ModelPath` whose models may have different bases."""

    models: list[SplineModel]

    def __len__(self) -> int:
        return len(self.models)

    def __getitem__(self, models: slice) -> SplinePath:
        return SplinePath(self.models[models])

    def compute_outputs(self, features: Features) -> Floats:
        outputs = []
        for basis, models in groupby(self.models, lambda model: model.basis):
            parts = [model.linear for model in models]
            weights = torch.from_numpy(np.concatenate([part.weights[0] for part in parts]))
            size = max(MIN_BLOCK_ROWS, BLOCK_CELLS // basis.count_row_cells(len(weights)))
            blocks = torch.split(torch.from_numpy(np.asarray(features)), size)
            sums = np.concatenate([basis.sum_terms(block, weights) for block in blocks])
            for part, values in zip(parts, np.split(sums, len(parts), axis=1), strict=True):
                is_binary = part.logistic and values.shape[1] == 1  # the first class's logit is 0
                outputs.append(np.pad(values + part.intercepts, ((0, 0), (int(is_binary), 0))))
        return np.stack(outputs)


def build_network(model: SplineModel, class_count: int) -> Network:
    """Return `model` as a torch module."""
    head = Linear(len(model.basis.terms), class_count)
    head.weight.detach().numpy()[:] = model.linear.weights[0]
    head.bias.detach().numpy()[:] = model.linear.intercepts[0]
    return Network(model.basis, head).eval()
