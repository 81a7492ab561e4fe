"""The NumPy and compiled formulas agree with the torch modules, and with scikit-learn."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import mean_tweedie_deviance

from fitpath.inference.errors import InputError
from fitpath.inference.linear import Linear
from fitpath.inference.links import LogLink
from fitpath.inference.penalties import ElasticNetPenalty
from fitpath.solvers.losses import (
    GammaLoss,
    HuberLoss,
    LogLoss,
    PoissonLoss,
    SquaredLoss,
    TweedieLoss,
)
from fitpath.solvers.proximal import ProximalStepConfig, take_proximal_step
from fitpath.solvers.smooth.objective import SmoothObjective
from fitpath.solvers.smooth.targets import create_targets

REGRESSION_LOSSES = [SquaredLoss(), HuberLoss(0.7), PoissonLoss(), TweedieLoss(1.4), GammaLoss()]
all_losses = pytest.mark.parametrize("loss", [*REGRESSION_LOSSES, LogLoss(2), LogLoss(4)], ids=str)
FACTORS, SIGNS = np.array([1, 0, 2, 0.5, 0, 3]), np.array([0, 0, 1, -1, 1, 0])


def generate_targets(loss, rng, row_count=40):
    if loss.class_count:
        return np.arange(row_count) % loss.class_count * 1.0
    y = rng.gamma(2, size=row_count)
    return y if loss.domain == "positive" else y.round()


@all_losses
def test_numpy_derivatives_match_autograd(loss):
    rng = np.random.default_rng(0)
    y, outputs = generate_targets(loss, rng), rng.normal(size=(40, max(loss.class_count, 1)))

    def compute_total(tensor):
        return loss(tensor, torch.tensor(y)).sum()

    tensor = torch.tensor(outputs)
    expected_gradient = torch.autograd.functional.jacobian(compute_total, tensor)
    hessian = torch.autograd.functional.hessian(compute_total, tensor).reshape(outputs.size, -1)
    gradient, curvatures = loss.compute_gradient_hessian(outputs, y)
    assert_allclose(loss.compute_losses(outputs, y), loss(tensor, torch.tensor(y)), atol=1e-12)
    assert_allclose(gradient.ravel(), expected_gradient.ravel(), atol=1e-12)
    assert_allclose(curvatures.ravel(), hessian.diagonal(), atol=1e-12)
    assert torch.linalg.eigvalsh(hessian).max() <= (loss.max_curvature or np.inf) * (
        2 if loss.class_count == 2 else 1  # two logits share the one fitted output
    )


@all_losses
def test_the_objective_matches_the_torch_modules(loss, monkeypatch):
    rng = np.random.default_rng(1)
    x, y, weight = rng.normal(size=(40, 3)), generate_targets(loss, rng), rng.random(40)
    offset = None if loss.class_count else rng.normal(size=40)
    linear = Linear(3, loss.class_count)
    model = rng.normal(size=(len(linear.bias), 4))
    linear.bias.data, linear.weight.data = torch.tensor(model[:, 0]), torch.tensor(model[:, 1:])
    outputs = linear(torch.tensor(x)) + (0 if offset is None else torch.tensor(offset)[:, None])
    expected = loss(outputs, torch.tensor(y)) @ torch.tensor(weight)
    expected.backward()

    monkeypatch.setattr("fitpath.solvers.smooth.objective.LOGITS_PER_BLOCK", 0)
    monkeypatch.setattr("fitpath.solvers.smooth.objective.MIN_BLOCK_ROWS", 7)
    objective = SmoothObjective(x, create_targets(y, weight, loss, offset))
    assert objective.evaluate(model).loss == pytest.approx(expected.item(), rel=1e-12)
    for gradient in objective.evaluate(model).gradient, objective.evaluate(model, True).gradient:
        assert_allclose(gradient, np.column_stack([linear.bias.grad, linear.weight.grad]))


@pytest.mark.parametrize("loss", REGRESSION_LOSSES, ids=str)
def test_the_null_model_has_zero_gradient(loss):
    rng = np.random.default_rng(2)
    y, weight, offset = generate_targets(loss, rng), rng.random(40), rng.normal(size=40)
    outputs = loss.fit_null_model(y, weight, offset) + offset
    assert loss.compute_gradient_hessian(outputs, y)[0] @ weight == pytest.approx(0, abs=1e-11)


@pytest.mark.parametrize(
    ("loss", "power"),
    [(SquaredLoss(), 0), (PoissonLoss(), 1), (TweedieLoss(1.4), 1.4), (GammaLoss(), 2)],
)
def test_deviances_match_scikit_learn(loss, power):
    rng = np.random.default_rng(3)
    y, predictions = generate_targets(loss, rng), rng.gamma(2, size=(3, 40))
    expected = [mean_tweedie_deviance(y, row, power=power) for row in predictions]
    assert_allclose(loss.compute_deviance(predictions, y).mean(axis=1), expected)


def test_huber_deviance_is_twice_the_loss():
    assert_allclose(HuberLoss(2).compute_deviance(np.array([[1.0, -5]]), np.zeros(2)), [[1, 16]])


@pytest.mark.parametrize(
    ("loss", "domain", "expected"),
    [
        (HuberLoss(1), "finite", [False, False, False, True]),
        (PoissonLoss(), "non-negative", [True, False, False, True]),
        (TweedieLoss(1.5), "non-negative", [True, False, False, True]),
        (GammaLoss(), "positive", [True, True, False, True]),
    ],
)
def test_targets_outside_the_domain_are_found(loss, domain, expected):
    assert loss.domain == domain
    assert_array_equal(loss.find_invalid_targets(np.array([-1, 0, 1, np.inf])), expected)


def test_invalid_parameters_are_named():
    with pytest.raises(InputError, match=r"power must be from 1 .* not 0\.5"):
        TweedieLoss(0.5)
    with pytest.raises(InputError, match="delta must be positive"):
        HuberLoss(0)
    with pytest.raises(ValueError, match="factors must be finite and non-negative"):
        ElasticNetPenalty(1, factors=[-1])
    with pytest.raises(ValueError, match="signs must be"):
        ElasticNetPenalty(1, signs=[2])


def test_the_log_link_stays_positive_and_finite():
    predictions = LogLink().invert(np.array([[-1e9], [1.0], [1e9]]))
    assert predictions[1] == pytest.approx(np.e)
    assert (predictions > 0).all() and np.isfinite(predictions**2).all()


@pytest.mark.parametrize("l1_ratio", [0, 0.4, 1])
@pytest.mark.parametrize("options", [{}, {"factors": FACTORS, "signs": SIGNS}])
def test_the_compiled_step_matches_the_penalty_module(l1_ratio, options):
    penalty = ElasticNetPenalty(l1_ratio, **options)
    shrinkage = ProximalStepConfig(6.0, penalty, 0.5, momentum=False).compute_shrinkage(10.0, 6)
    for weights, gradient in np.random.default_rng(4).normal(size=(20, 2, 6)):
        state = np.array([weights, weights])
        take_proximal_step(state, 1.0, gradient, 0.5, shrinkage, False)
        expected = penalty.prox(torch.tensor(weights - 0.5 * gradient), 0.3)
        assert_allclose(state[0], expected, atol=1e-15)
        assert penalty.kernel.compute_value(state[0], 1.0) == pytest.approx(
            penalty(expected).item()
        )
        # The proximal point is where the proximal objective has a zero subgradient.
        slope = state[0] - (weights - 0.5 * gradient)
        assert_allclose(penalty.kernel.compute_subgradient(state[0], slope, 0.3), 0, atol=1e-14)
