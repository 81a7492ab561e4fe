"""A weighted mean of whole predictors, each of which has its own encoding."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import add
from pathlib import Path
from typing import Self

import numpy as np
import torch

from .arrays import Floats, Mask
from .contributions import Contributions, Explainer, ExplainerConfig
from .encoding import Encoding
from .evaluator import Evaluator, ModuleEvaluator
from .links import SoftmaxLink
from .predictor import Predictor
from .response import Response, TargetTransform

FILE_NAME = "blend.json"


class Blend(torch.nn.Module):
    """The mean of its `members`' outputs on the link's scale, by `weights` that sum to 1.

    It takes a raw matrix, and its outputs are on the scale of the target's `transform`. The
    Predictor that holds it adds the exposure, so the members do not.
    """

    kind = "blend"
    is_thread_safe = True

    def __init__(
        self, members: Sequence[Predictor], weights: Iterable[float], transform: TargetTransform
    ) -> None:
        super().__init__()
        self.members = [replace(member, exposure_index=None) for member in members]
        self.weights, self.transform = [float(weight) for weight in weights], transform

    @property
    def requirements(self) -> tuple[str, ...]:
        """The distributions that the members need, beyond torch and NumPy."""
        return tuple(name for member in self.members for name in member.module.requirements)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Map a raw matrix to (rows, outputs)."""
        raw = x.detach().cpu().double().numpy()
        outputs = sum(
            weight * compute_member_outputs(member, raw, self.transform)
            for member, weight in zip(self.members, self.weights, strict=True)
        )
        return torch.as_tensor(outputs, device=x.device)

    def find_used_features(self, feature_count: int) -> Mask:
        """Mark the columns that any member uses."""
        return np.asarray(np.any([member.find_used_columns() for member in self.members], axis=0))

    def create_evaluator(self, encoding: Encoding) -> Evaluator:
        """Return what applies `encoding` and this module to a raw matrix."""
        return ModuleEvaluator(self, encoding)

    def create_explainer(self, config: ExplainerConfig) -> Explainer:
        """Return the weighted mean of the members' contributions."""

        def explain_member(x: Floats, member: Predictor, weight: float) -> Contributions:
            convert = partial(_convert_outputs, response=member.response, transform=self.transform)
            return member.compute_contributions(x, config.path_count).rescale(convert) * weight

        pairs = list(zip(self.members, self.weights, strict=True))
        return lambda x: reduce(add, (explain_member(x, *pair) for pair in pairs))

    def extra_repr(self) -> str:
        pairs = zip(self.weights, self.members, strict=True)
        return ", ".join(f"{weight:.3g} * {member.module.kind}" for weight, member in pairs)

    def save(self, directory: Path) -> None:
        """Write FILE_NAME to `directory`, and each member to a subdirectory."""
        transform = self.transform
        stored = {
            "weights": self.weights,
            "log_shift": transform.log_shift,
            "scale": transform.scale,
        }
        (directory / FILE_NAME).write_text(json.dumps(stored))
        for index, member in enumerate(self.members):
            member.save(directory / f"member_{index}")

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read what `save` wrote to `directory`."""
        stored = json.loads((directory / FILE_NAME).read_text())
        indices = range(len(stored["weights"]))
        members = [Predictor.load(directory / f"member_{index}") for index in indices]
        return cls(
            members, stored["weights"], TargetTransform(stored["log_shift"], stored["scale"])
        )


def compute_member_outputs(member: Predictor, x: Floats, transform: TargetTransform) -> Floats:
    """Return the (rows, outputs) of `member` for a raw matrix, on the scale of `transform`."""
    return _convert_outputs(member.compute_outputs(x), member.response, transform)


def _convert_outputs(outputs: Floats, response: Response, transform: TargetTransform) -> Floats:
    if isinstance(response.link, SoftmaxLink):
        return outputs * response.link.inverse_temperature
    if response.transform == transform:
        return outputs
    # A fold's rows can give a log target another shift than all the rows do.
    return np.asarray(transform.apply(response.transform.invert(outputs)))
