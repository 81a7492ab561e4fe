"""Bounding a model's predictions beyond its training rows."""

import numpy as np
import torch
from torch import Tensor, nn

from .arrays import Floats, Ints
from .contributions import Contributions


class ExtrapolationGuard(nn.Module):
    """Holds features and outputs within bounds, beyond which only linear trends continue.

    A new guard has infinite bounds, and so changes nothing.
    """

    feature_bounds: Tensor  # (2, features)
    output_bounds: Tensor  # (2,)
    slopes: Tensor  # (features, outputs), for the distance beyond `feature_bounds`
    max_trend: Tensor  # the most that the slopes may add to an output

    def __init__(self, feature_count: int, output_count: int) -> None:
        super().__init__()
        unbounded = torch.tensor([-torch.inf, torch.inf], dtype=torch.float64)
        self.register_buffer("feature_bounds", unbounded[:, None].repeat(1, feature_count))
        self.register_buffer("output_bounds", unbounded.clone())
        self.register_buffer("slopes", unbounded.new_zeros((feature_count, output_count)))
        self.register_buffer("max_trend", unbounded[1].clone())

    def hold_features(self, features: Tensor) -> Tensor:
        """Return (rows, features) within their bounds. Indicators have none, and may be omitted."""
        low, high = self.feature_bounds[:, : features.shape[1]]
        return features.clamp(low, high)

    def forward(self, outputs: Tensor, excess: Tensor) -> Tensor:
        """Bound the (rows, outputs) of held features, and add the trend of their `excess`."""
        trend = (excess @ self.slopes[: excess.shape[1]]).clamp(max=self.max_trend)
        return outputs.clamp(self.output_bounds[0], self.output_bounds[1]) + trend

    def apply_to_contributions(
        self, contributions: Contributions, excess: Floats, sources: Ints
    ) -> Contributions:
        """`forward`, for the `contributions` of held features whose columns are `sources`."""
        slopes, effects = self.slopes.numpy(), np.zeros_like(contributions.effects)
        for feature in np.flatnonzero(excess.any(axis=0)):
            effects[sources[feature]] += excess[:, feature, None] * slopes[feature]
        trend = Contributions(np.zeros_like(contributions.base), effects)
        bounded = contributions.rescale(lambda outputs: outputs.clip(*self.output_bounds.tolist()))
        return bounded + trend.rescale(lambda outputs: outputs.clip(max=self.max_trend.item()))

    def list_tensors(self) -> dict[str, Tensor]:
        """Return the tensors to store, by their names in network.npz."""
        return {
            "guard.feature_bounds": self.feature_bounds,
            "guard.output_bounds": self.output_bounds,
            "guard.slopes": self.slopes,
            "guard.max_trend": self.max_trend,
        }
