"""The model that every other must beat."""

from fitpath.features.design import Design
from fitpath.inference.basis import Basis, PolynomialBasis
from fitpath.trainers.base import Trainer
from fitpath.trainers.linear import LinearTrainer

_USED_KEYS = {
    f"model.{key}" for key in ("class_weight", "threshold", "costs", "objective", "power", "delta")
}


class BaselineTrainer(LinearTrainer):
    """The target's mean, or the classes' frequencies: a linear model without terms."""

    is_baseline = True
    is_iterative = False
    lam = 0.0

    def list_used_keys(self) -> set[str]:
        return super().list_used_keys() & _USED_KEYS

    def describe(self) -> str:
        return Trainer.describe(self)

    def build_basis(self, design: Design) -> Basis:
        return PolynomialBasis(len(design.encoding.names), [])
