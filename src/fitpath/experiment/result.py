"""The outcome of a run: a plain value that tracking, figures and the terminal all read."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from fitpath.experiment.drift import ColumnDrift
from fitpath.experiment.effects import ColumnEffect
from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.predictor import Predictor
from fitpath.reading.table import Table
from fitpath.selection.curve import Curve
from fitpath.settings import Settings
from fitpath.solvers.losses import Loss
from fitpath.solvers.path import Status
from fitpath.trainers.result import BoostingHistory, Coefficients, Member

BLOCK_ROWS = 1 << 18


@dataclass(frozen=True)
class Predictions:
    """One value a row, in the target's units, or (rows, classes) probabilities."""

    rows: Ints  # ascending indices into the table
    values: Floats

    def iter_blocks(self) -> Iterator[tuple[Ints, Floats]]:
        """Yield rows and values in blocks, so that work on millions of rows copies few at once."""
        for start in range(0, len(self.rows), BLOCK_ROWS):
            yield self.rows[start : start + BLOCK_ROWS], self.values[start : start + BLOCK_ROWS]


@dataclass(frozen=True)
class LearningCurve:
    """The choosing metric against the number of training rows."""

    sizes: Ints
    train: Floats  # (folds, sizes)
    val: Floats
    repeats: int  # of the folds


@dataclass(frozen=True)
class Reevaluation:
    """How a new file compares with the run that trained the model."""

    original_scores: dict[str, float]  # in the choosing metric, by split: "test", "validation"
    drifts: list[ColumnDrift]  # the drifted columns first, then by descending index


@dataclass(frozen=True, kw_only=True)
class Result:
    """The kept model, its scores, and how it was chosen."""

    settings: Settings
    table: Table
    model: Predictor  # the saved one; under validation.refit, it has seen the test rows too
    description: str  # such as "lasso of degree 2, training=gd"
    status: Status
    metric: str  # the one that chose: rmse, log_loss, ...
    metrics: dict[str, float]  # one finite value each, of the kept model
    fold_scores: Floats  # the kept point's validation score in each fold
    baseline_scores: Floats  # the same for the mean, or for the classes' frequencies
    split_digest: str  # equal where runs have the same rows, task, test rows and folds
    train: Predictions  # the rows that the kept model was fitted to
    out_of_fold: Predictions
    test: Predictions
    loss: Loss | None = None  # as in FitResult
    importances: dict[str, float] = field(default_factory=dict)  # descending, fractions of 1
    effects: list[ColumnEffect] = field(default_factory=list)  # of `model`, by importance
    warnings: list[str] = field(default_factory=list)  # reasons to distrust every score
    notes: list[str] = field(default_factory=list)  # further sentences for the summary
    path: Curve | None = None  # by lam
    curve: Curve | None = None  # by step or round
    coefficients: Coefficients | None = None
    rounds: BoostingHistory | None = None
    members: list[Member] = field(default_factory=list)  # of a blend, the simplest first
    learning_curve: LearningCurve | None = None
    reevaluation: Reevaluation | None = None  # if a saved model was scored on a new file

    @property
    def has_weighted_curves(self) -> bool:
        """Whether the curves hold a class-weighted log loss. That in `metrics` is unweighted."""
        return self.metric == "log_loss" and bool(self.settings.model.class_weight)
