"""Each column's additive contribution to a model's outputs, and a way to find it for any module."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch

from .arrays import Floats, Ints, Mask
from .encoding import Encoding, NumericEncoding

PATH_COUNT = 16
MAX_BATCH_ROWS = 1024
DRAW_COUNT = 1000  # from which a reference distribution's quantiles are read
MIN_SHAPE = 1e-9  # keeps the parameters of a beta distribution positive


@dataclass(frozen=True)
class Contributions:
    """A `base` (outputs,) and `effects` (columns, rows, outputs), which sum to the outputs."""

    base: Floats
    effects: Floats

    def __add__(self, other: Contributions) -> Contributions:
        return Contributions(self.base + other.base, self.effects + other.effects)

    def __mul__(self, factor: float) -> Contributions:
        return Contributions(self.base * factor, self.effects * factor)

    def rescale(self, function: Callable[[Floats], Floats]) -> Contributions:
        """Return those of an elementwise `function` of the outputs, in the same proportions."""
        outputs, base = self.base + self.effects.sum(axis=0), function(self.base)
        changes = outputs - self.base
        ratios = np.divide(
            function(outputs) - base, changes, out=np.ones_like(changes), where=changes != 0
        )
        return Contributions(base, self.effects * ratios)


type Explainer = Callable[[Floats], Contributions]  # of (rows, features)


class ExplainerConfig(NamedTuple):
    """What a module needs to know of the Predictor that holds it, in order to explain it."""

    encoding: Encoding
    column_count: int
    path_count: int = PATH_COUNT  # for a module that has no exact method


def create_path_explainer(
    module: Callable[[torch.Tensor], torch.Tensor], is_used: Mask, config: ExplainerConfig
) -> Explainer:
    """Estimate the Shapley values of any `module`, which depends on the features in `is_used`.

    Each path turns a reference row into the explained row, one column at a time, and credits each
    change of the outputs to that column. So the sum is exact for any number of paths. Every row
    takes the same paths, which come in pairs of opposite order.
    """
    sources, rng = config.encoding.sources, np.random.default_rng(0)
    references = _build_reference_rows(config.encoding, config.path_count, rng)
    orders: list[Ints] = []
    while len(orders) < len(references):
        order = rng.permutation(np.unique(sources[is_used]))
        orders += [order, order[::-1]]

    def compute_outputs(features: Floats) -> Floats:
        return np.array(module(torch.from_numpy(features)).detach().numpy())

    starts = compute_outputs(references)

    def explain(features: Floats) -> Contributions:
        effects = np.zeros((config.column_count, len(features), starts.shape[1]))
        # For few rows, several steps share a call, whose overhead is large for a wrapped learner.
        batch_size = max(1, MAX_BATCH_ROWS // len(features))
        for reference, previous, order in zip(references, starts, orders, strict=False):
            mixed = np.tile(reference, (len(features), 1))
            for columns in batched(order, batch_size, strict=False):
                steps = np.empty((len(columns), *mixed.shape))
                for step, column in zip(steps, columns, strict=True):
                    mixed[:, sources == column] = features[:, sources == column]
                    step[:] = mixed
                batch = np.split(compute_outputs(steps.reshape(-1, len(sources))), len(columns))
                for column, outputs in zip(columns, batch, strict=True):
                    effects[column] += outputs - previous
                    previous = outputs
        return Contributions(starts.mean(axis=0), effects / len(references))

    return explain


def _build_reference_rows(encoding: Encoding, count: int, rng: np.random.Generator) -> Floats:
    """Return (count, features): a Latin hypercube of what `encoding` knows of each column."""
    numbers, quantiles = encoding.numbers, (np.arange(count) + 0.5) / count
    values = rng.permuted(_estimate_quantiles(numbers, quantiles, rng), axis=0)
    parts: list[Floats | Mask] = [values, np.zeros((count, len(numbers.flagged)))]
    for group in encoding.categories:
        draws = rng.permutation(quantiles)[:, None]
        if group.is_cumulative:
            parts.append(draws < group.frequencies)
        else:
            ends = np.cumsum(group.frequencies)
            parts.append((ends - group.frequencies <= draws) & (draws < ends))
    return np.hstack(parts, dtype=np.float64)


def _estimate_quantiles(
    numbers: NumericEncoding, quantiles: Floats, rng: np.random.Generator
) -> Floats:
    """Return (quantiles, columns) of the beta distributions with the training ranges and moments.

    A saved model holds no training rows. Unlike a normal distribution, this one follows a column
    that is skewed, mostly zero, or binary.
    """
    low, high = numbers.transform_ranges()
    values, varies = np.tile(numbers.means, (len(quantiles), 1)), high > low
    low, widths = low[varies], (high - low)[varies]
    means = ((numbers.means[varies] - low) / widths).clip(MIN_SHAPE, 1 - MIN_SHAPE)
    variances = np.maximum((numbers.standard_deviations[varies] / widths) ** 2, MIN_SHAPE)
    concentrations = np.maximum(means * (1 - means) / variances - 1, MIN_SHAPE)
    draws = rng.beta(means * concentrations, (1 - means) * concentrations, (DRAW_COUNT, len(low)))
    values[:, varies] = low + widths * np.quantile(draws, quantiles, axis=0, method="nearest")
    return values
