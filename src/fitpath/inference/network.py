"""A basis followed by a linear model, or by a module of the user's own."""

import inspect
import json
import pkgutil
from annotationlib import Format
from itertools import chain, compress
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from .arrays import Mask
from .basis import Basis, PolynomialBasis
from .contributions import Explainer, ExplainerConfig, create_path_explainer
from .encoding import Encoding
from .errors import InputError
from .evaluator import Evaluator, ModuleEvaluator
from .guard import ExtrapolationGuard
from .linear import Linear
from .linear_evaluator import LinearEvaluator
from .penalties import ElasticNetPenalty
from .spline import SplineBasis


class CustomModule(nn.Module):
    """The user's module, built from its import path `target` and the `keywords` of its class.

    It learns a standardized target, so its size does not depend on the data's units.
    """

    offset: Tensor
    scale: Tensor

    def __init__(self, target: str, keywords: dict[str, Any]) -> None:
        super().__init__()
        self.target, self.keywords = target, keywords
        try:
            module_class = pkgutil.resolve_name(target)
        except (ImportError, AttributeError) as error:
            raise InputError(f"The model's class {target} cannot be imported: {error}.") from error
        if not (isinstance(module_class, type) and issubclass(module_class, nn.Module)):
            raise InputError(f"{target} must be a subclass of torch.nn.Module.")
        try:
            # An annotation may name a type that is imported only under TYPE_CHECKING.
            inspect.signature(module_class, annotation_format=Format.FORWARDREF).bind(**keywords)
        except TypeError as error:
            raise InputError(f"{target} cannot be made from {keywords}: {error}.") from error
        self.net = module_class(**keywords).double()
        self.register_buffer("offset", torch.zeros((), dtype=torch.float64))
        self.register_buffer("scale", torch.ones((), dtype=torch.float64))

    @property
    def custom_classes(self) -> tuple[type, ...]:
        """The classes that loading imports by name."""
        return (type(self.net),)

    def forward(self, terms: Tensor) -> Tensor:
        outputs: Tensor = self.net(terms).reshape(len(terms), -1)
        return outputs * self.scale + self.offset


class Network(nn.Module):
    """Encoded inputs to (rows, 1) predictions or (rows, classes) logits."""

    kind = "network"
    requirements = ()

    def __init__(
        self, basis: Basis, head: Linear | CustomModule, guard: ExtrapolationGuard | None = None
    ) -> None:
        super().__init__()
        self.basis, self.head, self.guard = basis, head, guard

    @property
    def term_count(self) -> int:
        """The number of the basis's terms."""
        return len(self.basis.terms)

    @property
    def is_thread_safe(self) -> bool:
        """A user's module may have state."""
        return isinstance(self.head, Linear)

    def forward(self, x: Tensor) -> Tensor:
        held = x if self.guard is None else self.guard.hold_features(x)
        outputs: Tensor = self.head(self.basis(held))
        return outputs if self.guard is None else self.guard(outputs, x - held)

    def find_used_features(self, feature_count: int) -> Mask:
        """Mark the features of the terms that vary and have a weight, and of the guard's trend."""
        has_effect = self.basis.scaling.inverse_scale != 0
        if isinstance(self.head, Linear):
            has_effect &= self.head.weight.any(dim=0)
        is_used = np.zeros(feature_count, bool)
        is_used[list(chain(*compress(self.basis.term_features, has_effect.tolist())))] = True
        return is_used if self.guard is None else is_used | self.guard.slopes.any(dim=1).numpy()

    def create_evaluator(self, encoding: Encoding) -> Evaluator:
        """A user's module takes every term; a linear head does not need them all."""
        if isinstance(self.head, Linear):
            return LinearEvaluator(self, self.head, encoding)
        return ModuleEvaluator(self, encoding, self.term_count)

    def create_explainer(self, config: ExplainerConfig) -> Explainer:
        """Sample paths, which suits any head. LinearEvaluator has an exact method."""
        is_used = self.find_used_features(len(config.encoding.names))
        return create_path_explainer(self, is_used, config)

    def save(self, directory: Path) -> None:
        """Write network.json and network.npz to `directory`."""
        head = self.head
        arguments: dict[str, Any]
        if isinstance(head, CustomModule):
            kind, arguments = "Custom", {"target": head.target, "keywords": head.keywords}
        else:
            ratio = getattr(head.penalty, "l1_ratio", 0.0)  # a user's penalty is not stored
            sizes = {"terms": self.term_count, "classes": head.class_count}
            kind, arguments = "Linear", sizes | {"lam": head.lam, "l1_ratio": ratio}
        layout = self.basis.to_json() | {"head": kind, "arguments": arguments}
        (directory / "network.json").write_text(json.dumps(layout))
        arrays: dict[str, Any] = {
            name: tensor.detach().numpy() for name, tensor in self._list_tensors().items()
        }
        np.savez(directory / "network.npz", allow_pickle=False, **arrays)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read what `save` wrote to `directory`."""
        layout = json.loads((directory / "network.json").read_text())
        basis: Basis
        if layout.get("basis") == "spline":
            basis = SplineBasis.from_json(layout)
        else:
            basis = PolynomialBasis(layout["inputs"], [tuple(term) for term in layout["terms"]])
        stored = layout["arguments"]
        head: Linear | CustomModule
        if layout["head"] == "Custom":
            head = CustomModule(stored["target"], stored["keywords"])
        else:
            penalty = ElasticNetPenalty(stored["l1_ratio"])
            head = Linear(stored["terms"], stored["classes"], stored["lam"], penalty)
        with np.load(directory / "network.npz") as arrays, torch.no_grad():
            guard = (
                ExtrapolationGuard(*arrays["guard.slopes"].shape)
                if "guard.slopes" in arrays
                else None
            )
            network = cls(basis, head, guard)
            for name, tensor in network._list_tensors().items():
                if not name.startswith("head.net."):
                    tensor.copy_(torch.from_numpy(arrays[name]))
            if isinstance(head, CustomModule):  # it may have its own way to load a state
                state = {
                    name.removeprefix("head.net."): torch.from_numpy(arrays[name])
                    for name in arrays
                    if name.startswith("head.net.")
                }
                head.net.load_state_dict(state)
        return network.eval()

    def _list_tensors(self) -> dict[str, Tensor]:
        """The tensors to store, by their names in network.npz."""
        head, tensors = self.head, self.basis.list_tensors()
        if self.guard is not None:
            tensors |= self.guard.list_tensors()
        if isinstance(head, Linear):
            return tensors | {"head.weight": head.weight, "head.bias": head.bias}
        tensors |= {"head.offset": head.offset, "head.scale": head.scale}
        return tensors | head.net.state_dict(prefix="head.net.")
