"""Random factors on the row weights, in place of AdaBoost.R2's resampling.

Trees fitted to the bare weights are too correlated: test error is 3% higher on small tables.
Unlike a resample, the factors depend on a row's values and not on its index, so integer
weights still equal repeated rows.
"""

from typing import Any

import numpy as np

from fitpath.inference.arrays import Floats, Ints

BUCKET_COUNT = 4093  # a prime; rows that fall in one bucket share their factors


class WeightJitter:
    """Multiplies weights by new factors at each call. `columns` is that of `order_columns`."""

    def __init__(
        self, x: Floats, indicators: Any, columns: Ints, y: Floats, random: np.random.Generator
    ) -> None:
        self._random = random
        # A random projection of the rescaled row, so that origins and units do not matter either.
        coefficients = np.zeros(x.shape[1] + indicators.shape[1] + 1)
        coefficients[np.append(columns, -1)] = random.uniform(1e5, 2e5, len(columns) + 1)
        position = indicators @ coefficients[x.shape[1] : -1]
        for index in (*columns[columns < x.shape[1]], -1):
            values = (y if index < 0 else x[:, index]) / 2  # whose range cannot overflow
            values -= values.min()
            position += values / (values.max() or 1.0) * coefficients[index]
        self._buckets: Ints = (position + 0.5).astype(np.intp) % BUCKET_COUNT

    def __call__(self, weights: Floats) -> Floats:
        # Chi-squared factors, of mean 1; the floor keeps every weight above rounding error.
        factors = self._random.standard_normal(BUCKET_COUNT) ** 2 + 1e-6
        return weights * factors.take(self._buckets)
