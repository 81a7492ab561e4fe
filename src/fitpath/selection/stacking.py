"""Choosing one of several models, or weights that blend them, from out-of-fold outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitpath.features.design import Design
from fitpath.features.sampling import subsample_rows
from fitpath.inference.arrays import Floats, Ints
from fitpath.selection.choice import (
    SelectionRule,
    compute_mean_and_error,
    select_candidate,
    weight_fold_scores,
)
from fitpath.selection.cross_validation import SLICE_COUNT, CrossValidator
from fitpath.selection.folds import compute_fold_weights
from fitpath.selection.metrics import Batch
from fitpath.settings.validation import get_loss_sign
from fitpath.solvers.losses import Loss

MAX_WEIGHT_CELLS, MIN_WEIGHT_ROWS = 100_000, 2000  # of the outputs to which weights are fitted
MIN_WEIGHT = 0.01  # a smaller one is not worth its member's time and size


class FoldOutputs(NamedTuple):
    """What each member's model of one fold gives for its validation rows, on the link's scale."""

    rows: Ints
    outputs: Floats  # (members, rows, outputs)


class BlendChoice(NamedTuple):
    """Non-negative weights of the members, each set of which sums to 1."""

    weights: Floats  # (members,), for the kept model
    fold_weights: Floats  # (folds, members), each learned without that fold's validation rows


@dataclass(frozen=True)
class Stacker:
    """Blends for the target, response and class weights of `design`, to minimize `loss`."""

    design: Design
    loss: Loss
    validator: CrossValidator

    def choose(self, folds: Sequence[FoldOutputs]) -> BlendChoice:
        """Return the first member that is as good as the blend, within noise; or else the blend.

        The members are ordered from the simplest to the most complex.
        """
        parts = folds
        if len(folds) == 1:  # slices of a lone validation set stand for folds
            (rows, outputs), count = folds[0], min(SLICE_COUNT, len(folds[0].rows))
            parts = [FoldOutputs(rows[i::count], outputs[:, i::count]) for i in range(count)]
        joined = FoldOutputs(
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.outputs for part in parts], axis=1),
        )
        # Repeated folds validate a row several times, so it is the rows that are left out.
        cross_fitted = np.array([self.fit_weights(joined, part.rows) for part in parts])
        singles = np.eye(cross_fitted.shape[1])
        candidates = [np.vstack([weights, singles]) for weights in cross_fitted]
        samples = get_loss_sign(self.validator.metric.name) * self.score(parts, candidates, True)
        losses = np.nan_to_num(compute_mean_and_error(samples)[0])
        rule = SelectionRule(margin=1, repeat_count=self.validator.repeat_count)
        for member, weights in enumerate(singles, 1):
            pair = [int(losses.argmin()), member]
            if select_candidate(losses[pair], samples[:, pair], rule).index:
                return BlendChoice(weights, np.tile(weights, (len(folds), 1)))
        weights = self.fit_weights(joined, joined.rows[:0])
        return BlendChoice(weights, cross_fitted if len(folds) > 1 else weights[None])

    def score(
        self, folds: Sequence[FoldOutputs], blends: Sequence[Floats], use_class_weights: bool
    ) -> Floats:
        """Return the metric as (folds, blends), given each fold's (blends, members) weights."""
        design, metric, scores = self.design, self.validator.metric, []
        for (rows, outputs), weights in zip(folds, blends, strict=True):
            is_loss = use_class_weights and metric.name == "log_loss"
            weight = design.get_loss_weights(rows) if is_loss else design.table.weight[rows]
            values = design.response.predict(np.tensordot(weights, outputs, 1))
            scores.append(metric.score([Batch(design.table.y[rows], weight, values)]))
        fold_weights = compute_fold_weights(design.table, [fold.rows for fold in folds])
        return weight_fold_scores(np.array(scores), fold_weights)

    def fit_weights(self, validated: FoldOutputs, excluded_rows: Ints) -> Floats:
        """Return the (members,) weights of the least loss on the rows not in `excluded_rows`."""
        from scipy.optimize import minimize

        member_count, _, output_count = validated.outputs.shape
        equal = np.full(member_count, 1 / member_count)
        included = np.flatnonzero(~np.isin(validated.rows, excluded_rows))
        indices = subsample_rows(included, max(MIN_WEIGHT_ROWS, MAX_WEIGHT_CELLS // output_count))
        rows, outputs = validated.rows[indices], validated.outputs[:, indices]
        y, weight = self.design.transform_target(rows), self.design.get_loss_weights(rows)
        # Differences from the first member keep their digits if the target has a distant origin.
        first, differences = outputs[0], outputs[1:] - outputs[0]
        unit = min(self.loss.compute_losses(each, y) @ weight for each in outputs)
        if member_count == 1 or not unit > 0:
            return equal

        def compute_loss(weights: Floats) -> tuple[float, Floats]:
            blended = first + np.tensordot(weights, differences, 1)
            slopes = self.loss.compute_gradient_hessian(blended, y)[0].reshape(blended.shape)
            gradient = np.tensordot(differences, slopes * weight[:, None], 2)
            return float(self.loss.compute_losses(blended, y) @ weight / unit), gradient / unit

        others = minimize(
            compute_loss,
            equal[1:],
            jac=True,
            method="SLSQP",
            bounds=[(0, 1)] * (member_count - 1),
            constraints={"type": "ineq", "fun": lambda weights: 1 - weights.sum()},
            tol=1e-9,
        ).x
        weights = np.append(1 - others.sum(), others)
        weights[weights < MIN_WEIGHT] = 0
        return np.asarray(weights / weights.sum())
