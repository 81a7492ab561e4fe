"""What a trainer returns."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.predictor import Predictor
from fitpath.selection.curve import Curve
from fitpath.solvers.losses import Loss
from fitpath.solvers.path import Status


@dataclass(frozen=True)
class WaldTests:
    """The robust error, 95% interval and p-value of each unpenalized coefficient."""

    standard_errors: Floats
    lower: Floats
    upper: Floats
    p_values: Floats


@dataclass(frozen=True)
class Coefficients:
    """The intercept first, then ascending powers. Matrices are (terms, outputs).

    Two classes have one output: the log odds of the positive class.
    """

    terms: list[str]
    values: Floats  # in the data's own units
    standardised: Floats
    least_squares: Floats | None = None  # the unpenalized optimum, if the fit stopped short of it
    standard_errors: Floats | None = None  # of the least-squares coefficients
    kept_share: Floats | None = None  # (terms,): the fraction of folds that kept it, under L1
    wald_tests: WaldTests | None = None
    selection_frequencies: Floats | None = None  # (terms,): over bootstrap resamples, under L1
    path: Floats | None = None  # (lams, terms - 1), standardized, along FitResult.path


@dataclass(frozen=True)
class BoostingHistory:
    """The kept ensemble, round by round."""

    errors: Floats
    votes: Floats
    first_weights: Floats  # (up to 5 rounds, training rows): what those learners were given
    final_weights: Floats  # (training rows,), summing to 1


@dataclass(frozen=True)
class Member:
    """One of the models that a blend was chosen from."""

    name: str
    weight: float = 0.0
    score: float = math.nan  # its own validation score, by the metric that chooses
    standard_error: float = math.nan
    _: KW_ONLY
    path: Curve | None = None
    curve: Curve | None = None
    skip_reason: str = ""  # why it was not fitted


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """What a kind of model can say about its fit, beyond its predictions."""

    importances: Floats | None = None  # by column, for an estimator's feature_importances_
    coefficients: Coefficients | None = None
    rounds: BoostingHistory | None = None
    metrics: Mapping[str, float] = field(default_factory=dict)
    notes: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class FitResult:
    """The kept model, the folds' models at the same hyperparameters, and how they were chosen.

    The last three fields are functions, as they cost time that most callers do not need to spend.
    """

    predictor: Predictor
    rows: Ints  # that `predictor` was fitted to
    fold_predictors: Sequence[Predictor]
    loss: Loss | None = None  # that was minimized, if it is not the task's default
    status: Status = Status.CONVERGED
    hyperparameters: Mapping[str, float] = field(default_factory=dict)  # logged as metrics
    path: Curve | None = None  # by lam
    curve: Curve | None = None  # by step or round
    members: Sequence[Member] = ()
    explain: Callable[[], Explanation] = Explanation
    # Fits other rows at these hyperparameters. Without it, the trainer is run with no folds.
    refit: Callable[[Ints], FitResult] | None = None
    # Returns `path` or `curve` with the scores of the given test rows.
    add_test_scores: Callable[[Curve, Ints], Curve] = lambda curve, rows: curve
