import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from fitpath.inference.links import SoftmaxLink
from fitpath.selection.calibration import choose_threshold, fit_conformal_intervals
from fitpath.selection.metrics import Batch, Metric
from fitpath.selection.temperature_scaling import fit_inverse_temperature

seeds = st.integers(0, 10**6)


def score_in_two_batches(metric, y, weight, values):
    return Metric(metric).score(
        [Batch(y[s], weight[s], values[None, s]) for s in (slice(13), slice(13, None))]
    )[0]


@given(seeds)
def test_regression_metrics_are_scikit_learns(seed):
    y, values, weight = np.random.default_rng(seed).uniform(0.1, 2, (3, 40))
    peers = {
        "rmse": reference.root_mean_squared_error,
        "mae": reference.mean_absolute_error,
        "r2": reference.r2_score,
    }
    for metric, measure in peers.items():
        assert score_in_two_batches(metric, y, weight, values) == pytest.approx(
            measure(y, values, sample_weight=weight)
        )


@given(seeds, st.integers(2, 4))
def test_classification_metrics_are_scikit_learns_with_ties(seed, classes):
    rng = np.random.default_rng(seed)
    y, weight = rng.permutation(40) % classes * 1.0, rng.uniform(0.1, 2, 40)
    probabilities = rng.dirichlet(np.ones(classes), 6)[rng.integers(0, 6, 40)]
    ranked = (
        (y, probabilities[:, 1])
        if classes == 2
        else (np.eye(classes)[y.astype(int)], probabilities)
    )
    expected = {
        "log_loss": reference.log_loss(y, probabilities, sample_weight=weight),
        "accuracy": reference.accuracy_score(y, probabilities.argmax(1), sample_weight=weight),
        "balanced_accuracy": reference.balanced_accuracy_score(
            y, probabilities.argmax(1), sample_weight=weight
        ),
        "auc": reference.roc_auc_score(*ranked, sample_weight=weight),
        "average_precision": reference.average_precision_score(*ranked, sample_weight=weight),
    }
    assert {
        m: score_in_two_batches(m, y, weight, probabilities) for m in expected
    } == pytest.approx(expected)


@given(seeds, st.sampled_from(["f1", "accuracy", "balanced_accuracy"]))
def test_no_cut_beats_the_chosen_threshold(seed, goal):
    rng = np.random.default_rng(seed)
    probabilities = rng.uniform(size=25).round(1) * 0.9 + 0.05
    y = np.append(rng.uniform(size=23) < probabilities[:23], [True, False])
    measure = getattr(reference, f"{goal}_score")
    chosen = choose_threshold(y, probabilities, np.ones(25), goal, 0)
    assert measure(y, probabilities >= chosen) == pytest.approx(
        max(measure(y, probabilities >= c) for c in set(probabilities))
    )


def test_the_conformal_width_is_the_finite_sample_quantile():
    errors, predictions = np.arange(1.0, 20), np.zeros(19)
    assert fit_conformal_intervals(predictions, errors, np.ones(19), 0.9).widths == [18]
    light = np.where(errors > 10, 0.01, 1)
    assert fit_conformal_intervals(predictions, errors, light, 0.9).widths == [10]
    assert fit_conformal_intervals(predictions[:8], errors[:8], np.ones(8), 0.9) is None


@given(seeds, st.sampled_from([(10, 1), (1, 1), (1, 50)]))
def test_no_threshold_costs_less_than_the_chosen_one(seed, costs):
    rng = np.random.default_rng(seed)
    probabilities = rng.uniform(size=25).round(1) * 0.9 + 0.05
    y = rng.uniform(size=25) < probabilities

    def compute_cost(threshold):
        is_called = probabilities >= threshold
        return costs[0] * (y & ~is_called).sum() + costs[1] * (~y & is_called).sum()

    chosen = choose_threshold(y, probabilities, np.ones(25), "", 0, costs)
    assert compute_cost(chosen) == min(map(compute_cost, [*probabilities, 1]))


def test_temperature_scaling_undoes_overconfidence_and_never_sharpens():
    logits = np.random.default_rng(0).normal(size=(200, 3))
    truth, excess = SoftmaxLink().invert(logits), np.array([[0.5], [1], [3], [100]])
    # Each row once for each class, weighted by its true probability.
    scaled = np.repeat(logits * excess[..., None], 3, axis=1)
    factors, losses = fit_inverse_temperature(
        [Batch(np.tile([0, 1, 2], 200), truth.ravel(), scaled)]
    )
    np.testing.assert_allclose(factors, [1, 1, 1 / 3, 0.01], rtol=0.1)
    assert losses[1] == pytest.approx(-(truth * np.log(truth)).sum() / 200)
