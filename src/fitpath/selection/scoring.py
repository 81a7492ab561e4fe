"""Scoring a segment of a path on sets of rows."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import cast

import numpy as np

from fitpath.features.design import Design
from fitpath.features.linear_design import LinearDesign
from fitpath.features.sampling import subsample_stratified
from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.links import SoftmaxLink
from fitpath.inference.response import TargetTransform, compute_offsets
from fitpath.selection.metrics import MIN_PROBABILITY, Batch, Metric, TargetMoments, finalize_sums
from fitpath.solvers.path import LinearPath, ModelPath
from fitpath.solvers.sparse import Features

type Scorer = Callable[[ModelPath], Floats]  # gives (sets of rows, models); NaN for an empty set

MAX_CURVE_ROWS = 5000  # of the training rows, where their scores cannot come from statistics
MAX_CACHED_CELLS = 1 << 23  # features up to this size are kept between segments
BATCH_CELLS = 1 << 18


class EvaluationSet:
    """Some `rows` under one design, to which any number of paths can be applied."""

    def __init__(self, design: Design, rows: Ints, metric: Metric) -> None:
        if rows is design.rows:
            rows = subsample_stratified(rows, design.table.y, MAX_CURVE_ROWS)
        self._design, self.rows, self._metric = design, rows, metric
        is_small = len(rows) * design.cells_per_row <= MAX_CACHED_CELLS
        self._cached = list(self._iter_blocks()) if is_small else None

    def iter_features(self, size: int) -> Iterator[tuple[Floats, Floats, Features, Floats | None]]:
        """Yield the targets, weights, features and offsets of up to `size` rows at a time."""
        design, table = self._design, self._design.table
        for block_rows, features, offsets in self._cached or self._iter_blocks():
            for start in range(0, len(features), size):
                rows = block_rows[batch := slice(start, start + size)]
                # An unweighted log loss would reward a fit for undoing its class weights.
                is_loss = self._metric.name == "log_loss"
                weight = design.get_loss_weights(rows) if is_loss else table.weight[rows]
                batch_offsets = None if offsets is None else offsets[batch]
                yield table.y[rows], weight, features[batch], batch_offsets

    def iter_outputs(self, path: ModelPath) -> Iterator[Batch]:
        """Yield batches of rows whose `values` are the (models, rows, outputs) of `path`."""
        size = max(128, BATCH_CELLS // (len(path) * max(1, len(self._design.table.classes))))
        for y, weight, features, offsets in self.iter_features(size):
            outputs = path.compute_outputs(features)
            yield Batch(y, weight, outputs if offsets is None else outputs + offsets[:, None])

    def score(self, path: ModelPath) -> Floats:
        """Return each model's score."""
        if not len(self.rows):
            return np.full(len(path), np.nan)
        if self._metric.name == "log_loss":
            return self._compute_log_losses(path)
        predict = self._design.response.predict
        batches = (
            batch._replace(values=predict(batch.values)) for batch in self.iter_outputs(path)
        )
        return self._metric.score(batches)

    def _compute_log_losses(self, path: ModelPath) -> Floats:
        """The metric's value, from the logits: several times faster than from probabilities."""
        from fitpath.solvers.exponentials import compute_log_losses

        link = cast("SoftmaxLink", self._design.response.link)
        sums, total_weight = np.zeros(len(path)), 0.0
        for y, weight, outputs in self.iter_outputs(path):
            logits = np.ascontiguousarray(outputs.transpose(0, 2, 1), np.float64)
            if link.inverse_temperature != 1:
                logits *= link.inverse_temperature
            labels = y.astype(int)
            losses = [compute_log_losses(model_logits, labels)[0] for model_logits in logits]
            sums += np.minimum(losses, -np.log(MIN_PROBABILITY)) @ weight
            total_weight += weight.sum()
        return finalize_sums("log_loss", sums, total_weight, np.nan)

    def _iter_blocks(self) -> Iterator[tuple[Ints, Features, Floats | None]]:
        for rows, x in self._design.iter_blocks(self.rows):
            yield (
                rows,
                self._design.compute_features(x),
                compute_offsets(x, self._design.table.exposure_index),
            )


def create_row_scorer(design: Design, row_sets: Sequence[Ints], metric: Metric) -> Scorer:
    """Return a scorer that applies the models to the rows, and so suits any path."""
    sets = [EvaluationSet(design, rows, metric) for rows in row_sets]
    return lambda path: np.array([rows.score(path) for rows in sets])


def create_squared_error_scorer(
    design: LinearDesign, row_sets: Sequence[Ints], metric: Metric
) -> Scorer:
    """Return a scorer for linear paths whose intercept is the training mean of the target.

    For RMSE and R2 it uses sufficient statistics, so its time does not depend on the rows.
    """
    if design.response.transform != TargetTransform() or metric.name not in ("rmse", "r2"):
        return create_row_scorer(design, row_sets, metric)

    def create_set_scorer(rows: Ints) -> Callable[[LinearPath], Floats]:
        if not len(rows):
            return lambda path: np.full(len(path), np.nan)
        is_training = rows is design.rows
        statistics = design.statistics if is_training else design.compute_held_out_statistics(rows)
        variance = np.nan
        if metric.name == "r2":
            variance = TargetMoments().add(design.table.y[rows], design.table.weight[rows]).variance
        finalize = partial(
            finalize_sums, metric.name, weight=statistics.total_weight, variance=variance
        )
        return lambda path: finalize(statistics.compute_squared_errors(path.weights[:, 0]))

    scorers = [create_set_scorer(rows) for rows in row_sets]

    def score(path: ModelPath) -> Floats:
        assert isinstance(path, LinearPath)
        with np.errstate(all="ignore"):
            return np.array([score_set(path) for score_set in scorers])

    return score
