"""From a module's outputs to predictions in the target's units."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .arrays import Floats
from .errors import InputError
from .links import MAX_EXPONENT, IdentityLink, Link, LogLink, SoftmaxLink


def compute_safe_scale(magnitudes: Floats | float) -> Floats:
    """Return 1 or, where a magnitude's square could underflow or overflow, a power of 2 near it."""
    exponents = np.frexp(magnitudes)[1]
    exponents = np.where(np.abs(exponents) > 300, exponents // 32 * 32, 0)
    return np.asarray(np.ldexp(1.0, exponents.clip(-1000, 1000)))


def compute_offsets(x: Floats, exposure_index: int | None) -> Floats | None:
    """Return the logarithm of a raw matrix's exposure column, if it has one."""
    if exposure_index is None:
        return None
    exposure = x[:, exposure_index]
    if not (is_valid := exposure >= 0).all():
        raise InputError(f"An exposure must be a number from 0 up, not {exposure[~is_valid][0]}.")
    return np.log(np.maximum(exposure, np.exp(-MAX_EXPONENT)))


@dataclass(frozen=True)
class TargetTransform:
    """What is fitted in place of the target y: log(y + log_shift), or else y / scale."""

    log_shift: float | None = None
    scale: float = 1.0  # other than 1 only for a target in an extreme unit

    def apply(self, y: Floats) -> Floats:
        """Map values in the target's units to the fitted scale."""
        return y / self.scale if self.log_shift is None else np.log(y + self.log_shift)

    def invert(self, values: Floats) -> Floats:
        """Map values on the fitted scale to the target's units."""
        if self.log_shift is None:
            return values * self.scale
        return np.maximum(np.exp(np.minimum(values, MAX_EXPONENT)) - self.log_shift, 0)


@dataclass(frozen=True)
class Response:
    """The inverse of the link, followed by the inverse of the target's transform."""

    link: Link
    transform: TargetTransform = TargetTransform()

    def predict(self, outputs: Floats) -> Floats:
        """Map (..., outputs) to predictions (...), or to probabilities (..., classes)."""
        return self.transform.invert(self.link.invert(outputs))

    @property
    def is_logarithmic(self) -> bool:
        """Whether the one output is a logarithm, by the link or by the target's transform."""
        return isinstance(self.link, LogLink) or self.transform.log_shift is not None

    def to_json(self, class_count: int) -> dict[str, Any]:
        """Return the `link` entry of model.json."""
        factor = self.link.inverse_temperature if isinstance(self.link, SoftmaxLink) else 1.0
        return {
            "classes": class_count,
            "log_link": isinstance(self.link, LogLink),
            "log_shift": self.transform.log_shift,
            "scale": self.transform.scale,
            "softening": factor,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """The inverse of `to_json`."""
        link: Link = LogLink() if stored.get("log_link") else IdentityLink()
        if stored["classes"]:
            link = SoftmaxLink(stored.get("softening", 1.0))
        return cls(link, TargetTransform(stored["log_shift"], stored.get("scale", 1.0)))
