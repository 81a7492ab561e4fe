"""What one set of training rows determines before any model is fitted."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from fitpath.features.encoding import compute_log_shift, encode_sparse_indicators, learn_encoding
from fitpath.features.partition import RowPartition
from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.blend import Blend
from fitpath.inference.errors import InputError, format_suggestion
from fitpath.inference.links import Link
from fitpath.inference.predictor import Predictor, StoredModule
from fitpath.inference.raw_encodings import RawEncoding
from fitpath.inference.response import (
    Response,
    TargetTransform,
    compute_offsets,
    compute_safe_scale,
)
from fitpath.memory import require_memory
from fitpath.reading.table import Table
from fitpath.solvers.sparse import Features, SparseFeatures

BLOCK_CELLS = 1 << 18  # of features, which then stay in the cache
MIN_BLOCK_ROWS = 2048  # below this a Gram product is memory-bound
MIN_SPARSE_CELLS = 1 << 21  # of indicators, from which omitting their zeros saves time
MIN_SPARSE_LEVELS = 16  # for each category, on average


@dataclass(frozen=True, kw_only=True)
class DesignConfig:
    """How every fold's design is made."""

    link: Link
    log_columns: Collection[str] = ()  # the target or inputs, by name
    clip_quantiles: Floats | float = 0.0  # broadcasts to (low and high tail, columns)
    use_reference_level: bool = False
    monotone_columns: Collection[str] = ()
    encode_order: bool = False  # every ordered category gets cumulative indicators
    class_weight: Any = None  # "balanced", or a weight for each label
    allow_sparse: bool = True
    design_count: int = 1  # that are in memory at once
    device: str = "cpu"
    partition: RowPartition | None = None


class TrainingSet(NamedTuple):
    """A solver's inputs: (rows, features), and each row's transformed target and loss weight."""

    x: Features
    y: Floats
    weight: Floats


class Design:
    """The encoding and response that `rows` of `table` give. The features are the encoded ones."""

    def __init__(self, table: Table, rows: Ints, config: DesignConfig) -> None:
        self.table, self.rows, self.config = table, rows, config
        y = table.y[rows]
        if table.target in config.log_columns:
            transform = TargetTransform(compute_log_shift(table.target, y, y.min()))
        else:
            transform = TargetTransform(scale=float(compute_safe_scale(max(y.max(), -y.min()))))
        self.response = Response(config.link, transform)
        self.encoding = learn_encoding(
            table,
            rows,
            config.log_columns,
            config.clip_quantiles,
            config.use_reference_level,
            config.monotone_columns,
            config.encode_order,
            config.partition,
        )
        self.feature_count = len(self.encoding.names)
        level_count = self.feature_count - self.encoding.numeric_count
        has_many_levels = level_count > max(
            MIN_SPARSE_LEVELS * len(self.encoding.categories), MIN_SPARSE_CELLS / len(rows)
        )
        # Which features are held as sparse indicators.
        self._sparse_mask = np.arange(self.feature_count) >= self.encoding.numeric_count
        self._sparse_mask &= has_many_levels and config.allow_sparse

    @property
    def is_sparse(self) -> bool:
        """Whether `compute_features` returns SparseFeatures."""
        return bool(self._sparse_mask.any())

    @property
    def cells_per_row(self) -> int:
        """The float64 values that one row's features occupy."""
        sparse_cells = 2 * len(self.encoding.categories) if self.is_sparse else 0
        return int((~self._sparse_mask).sum()) + sparse_cells

    def compute_features(self, x: Floats) -> Features:
        """Map a raw matrix to (rows, feature_count)."""
        if not self.is_sparse:
            return self.encoding.apply(x)
        indicators = encode_sparse_indicators(self.encoding.categories, x)
        offsets = np.zeros(indicators.shape[1])
        return SparseFeatures(
            self.encoding.encode_numbers(x), indicators, offsets, self._sparse_mask
        )

    def iter_blocks(self, rows: Ints, size: int | None = None) -> Iterator[tuple[Ints, Floats]]:
        """Yield row indices and their raw matrix; by default, few enough to fit in the cache."""
        size = BLOCK_CELLS // (self.cells_per_row + 2) if size is None else size
        for block_rows, x in self.table.iter_blocks(rows):
            yield from split_block(block_rows, x, size)

    @cached_property
    def training_set(self) -> TrainingSet:
        """The training rows in memory, for the solvers that cannot stream."""
        cell_count = 2 * self.config.design_count * len(self.rows) * self.cells_per_row
        require_memory(cell_count, f"Holding {len(self.rows):,} rows")
        if self.is_sparse:
            x = self.compute_features(self.table.take_rows(self.rows))
        else:
            x = np.concatenate([self.compute_features(x) for _, x in self.iter_blocks(self.rows)])
        return TrainingSet(x, self.transform_target(self.rows), self.get_loss_weights(self.rows))

    @cached_property
    def training_offsets(self) -> Floats | None:
        """The logarithm of each training row's exposure, if the table has one."""
        return compute_row_offsets(self.table, self.rows)

    def transform_target(self, rows: Ints) -> Floats:
        """Return the targets of `rows` on the fitted scale."""
        return self.response.transform.apply(self.table.y[rows])

    def get_loss_weights(self, rows: Ints) -> Floats:
        """Return the weights of `rows`, times those of their classes."""
        weight = self.table.weight[rows]
        if self.config.class_weight is None or not self.table.classes:
            return weight
        return weight * self._class_weights.take(self.table.y[rows].astype(int))

    def build_predictor(self, module: StoredModule) -> Predictor:
        """Wrap a module that takes this design's encoded features."""
        table = self.table
        return Predictor(
            columns=table.columns,
            target=table.target,
            classes=table.classes,
            positive=table.positive,
            encoding=self.encoding,
            module=module,
            response=self.response,
            exposure_index=table.exposure_index,
        )

    def blend_predictors(self, members: Sequence[Predictor], weights: Floats) -> Predictor:
        """Return the mean of `members` on the link's scale. Those of weight 0 are left out."""
        kept = list(compress(members, weights))
        if len(kept) == 1:
            return kept[0]
        predictor = self.build_predictor(Blend(kept, weights[weights > 0], self.response.transform))
        return replace(predictor, encoding=RawEncoding.wrap(self.encoding, self.table.columns))

    @cached_property
    def _class_weights(self) -> Floats:
        return compute_class_weights(self.table, self.rows, self.config.class_weight)


def split_block(rows: Ints, x: Floats, size: int) -> Iterator[tuple[Ints, Floats]]:
    """Yield `rows` and their raw matrix `x` in slices of `size`, or of MIN_BLOCK_ROWS if larger."""
    size = max(size, MIN_BLOCK_ROWS)
    for start in range(0, len(x), size):
        yield rows[start : start + size], x[start : start + size]


def compute_class_weights(table: Table, rows: Ints, class_weight: Any) -> Floats:
    """Return each class's weight under `model.class_weight`, for the training `rows`."""
    labels = [str(label) for label in table.classes]
    if class_weight == "balanced":
        totals = np.bincount(table.y[rows].astype(int), table.weight[rows], len(labels))
        mean_total = totals.sum() / np.count_nonzero(totals)
        return np.asarray(mean_total / np.where(totals > 0, totals, mean_total))
    weights = np.ones(len(labels))
    for label, weight in class_weight.items():
        if str(label) not in labels:
            hint = format_suggestion(str(label), labels)
            raise InputError(f"model.class_weight names '{label}', not a class. {hint}")
        weights[labels.index(str(label))] = weight
    return weights


def compute_row_offsets(table: Table, rows: Ints) -> Floats | None:
    """Return the logarithm of the exposure of `rows`, if the table has one."""
    if (index := table.exposure_index) is None:
        return None
    exposures = [x[:, [index]] for _, x in table.iter_blocks(rows)]
    return compute_offsets(np.concatenate([np.empty((0, 1)), *exposures]), 0)
