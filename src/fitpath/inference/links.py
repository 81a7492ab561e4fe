"""Link functions: how a model's outputs relate to the target's expected value."""

from dataclasses import dataclass

import numpy as np

from .arrays import Floats

MIN_LOGIT_GAP = -600.0  # a lower logit gives subnormal probabilities, which are slow
MAX_EXPONENT = 300.0  # keeps a prediction, and its square, finite


@dataclass(frozen=True)
class IdentityLink:
    """The one output is the prediction."""

    def invert(self, outputs: Floats) -> Floats:
        """Map outputs of shape (..., 1) to predictions of shape (...)."""
        return outputs[..., 0]


@dataclass(frozen=True)
class LogLink:
    """The one output is the logarithm of the prediction."""

    def invert(self, outputs: Floats) -> Floats:
        """Map outputs of shape (..., 1) to positive predictions of shape (...)."""
        return np.exp(outputs[..., 0].clip(-MAX_EXPONENT, MAX_EXPONENT))


@dataclass(frozen=True)
class SoftmaxLink:
    """The outputs are logits, which are multiplied by `inverse_temperature`."""

    inverse_temperature: float = 1.0

    def invert(self, outputs: Floats) -> Floats:
        """Map logits of shape (..., classes) to probabilities of the same shape."""
        # The class axis goes first, as NumPy is slow to reduce a short last axis.
        values = np.multiply(np.moveaxis(outputs, -1, 0), self.inverse_temperature, order="C")
        values -= values.max(axis=0)
        np.exp(np.maximum(values, MIN_LOGIT_GAP, out=values), out=values)
        values /= values.sum(axis=0)
        return np.moveaxis(values, 0, -1)


type Link = IdentityLink | LogLink | SoftmaxLink
