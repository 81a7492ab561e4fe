"""One fold's features and initial outputs, and scoring its rounds."""

from collections.abc import Iterator, Sequence

import numpy as np

from fitpath.features.design import Design, DesignConfig, compute_row_offsets
from fitpath.features.sampling import subsample_stratified
from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.forest import Forest, compute_initial_outputs
from fitpath.inference.predictor import Predictor
from fitpath.inference.raw_encodings import TreeEncoding
from fitpath.inference.response import Response
from fitpath.memory import require_memory
from fitpath.reading.table import Table
from fitpath.selection.metrics import Batch, Metric
from fitpath.selection.scoring import BATCH_CELLS, MAX_CURVE_ROWS, Scorer
from fitpath.solvers.losses import Loss
from fitpath.solvers.path import ModelPath
from fitpath.solvers.trees.gradient import TreePath, accumulate_rounds


class TreeDesign(Design):
    """The features of a TreeEncoding, and the outputs from which boosting starts.

    Those are the null model of `loss`, plus a trend with one of `column_slopes` for each column.
    """

    encoding: TreeEncoding

    def __init__(
        self,
        table: Table,
        rows: Ints,
        config: DesignConfig,
        response: Response,
        loss: Loss,
        column_slopes: Floats,
    ) -> None:
        super().__init__(table, rows, config)
        self.encoding = TreeEncoding.wrap(self.encoding, table.columns)
        self.feature_count, self.response = len(self.encoding.names), response
        numbers = self.encoding.numbers
        padding = 0, len(self.encoding.categories)
        self.slopes = np.pad(column_slopes[numbers.columns], padding)
        self.centers = np.pad(numbers.means, padding)
        self.intercepts = np.zeros(max(1, len(table.classes)))
        offsets = compute_row_offsets(table, rows)
        if self.slopes.any():
            offsets = self.compute_inputs(rows)[1][0]
        y, weight = self.transform_target(rows), self.get_loss_weights(rows)
        intercepts = loss.fit_null_model(y, weight, offsets)
        self.intercepts[-len(intercepts) :] = intercepts

    @property
    def cells_per_row(self) -> int:
        return self.feature_count

    def compute_inputs(self, rows: Ints) -> tuple[Floats, Floats]:
        """Return the (rows, features) of `rows`, and their initial (outputs, rows)."""
        require_memory(3 * len(rows) * self.feature_count, f"Holding {len(rows):,} rows")
        features = self.encoding.apply(self.table.take_rows(rows))
        outputs = compute_initial_outputs(features, self.intercepts, self.slopes, self.centers)
        offsets = compute_row_offsets(self.table, rows)
        return features, outputs if offsets is None else outputs + offsets

    def build_forest_predictor(self, model: ModelPath) -> Predictor:
        """Wrap the trees of `model`, which was fitted to this design."""
        assert isinstance(model, TreePath)
        forest = Forest(model.collect_trees(), self.intercepts, self.slopes, self.centers)
        return self.build_predictor(forest)


class RunningOutputs:
    """The outputs for some `rows`, to which each round's trees are added only once."""

    def __init__(self, design: TreeDesign, rows: Ints) -> None:
        features, self._totals = design.compute_inputs(rows)
        self._features = np.ascontiguousarray(features.T)

    def iter_rounds(self, path: ModelPath) -> Iterator[Floats]:
        """Yield (rounds, rows, outputs) along `path`, which must be its solver's next segment."""
        assert isinstance(path, TreePath)
        size = max(1, BATCH_CELLS // self._totals.size)
        for start in range(path.start, path.stop, size):
            stop = min(start + size, path.stop)
            trees = path.segments[-1].select_rounds(start, stop)
            outputs = accumulate_rounds(trees, self._features, self._totals, start, stop)
            self._totals = outputs[-1].T
            yield outputs


def score_rounds(design: Design, rows: Ints, metric: Metric, outputs: Iterator[Floats]) -> Floats:
    """Return the score on `rows` of each round, from batches of (rounds, rows, outputs)."""
    # An unweighted log loss would reward a fit for undoing its class weights.
    is_loss = metric.name == "log_loss"
    weight = design.get_loss_weights(rows) if is_loss else design.table.weight[rows]
    y, predict = design.table.y[rows], design.response.predict
    return np.concatenate([metric.score([Batch(y, weight, predict(each))]) for each in outputs])


def create_running_scorer(design: TreeDesign, row_sets: Sequence[Ints], metric: Metric) -> Scorer:
    """Return a scorer for consecutive segments, whose time does not grow with the round."""

    def create_set_scorer(rows: Ints) -> Scorer:
        if not len(rows):
            return lambda path: np.full(len(path), np.nan)
        if rows is design.rows:
            rows = subsample_stratified(rows, design.table.y, MAX_CURVE_ROWS)
        outputs = RunningOutputs(design, rows)
        return lambda path: score_rounds(design, rows, metric, outputs.iter_rounds(path))

    scorers = [create_set_scorer(rows) for rows in row_sets]
    return lambda path: np.array([score(path) for score in scorers])
