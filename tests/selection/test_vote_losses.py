import numpy as np
import pytest
from scipy.special import log_softmax

from fitpath.features.design import Design, DesignConfig
from fitpath.inference.links import SoftmaxLink
from fitpath.reading.load import build_table_from_frame
from fitpath.selection.metrics import Metric
from fitpath.selection.scoring import EvaluationSet
from fitpath.selection.vote_losses import create_vote_log_loss
from fitpath.solvers.trees import AdaBoostSolver


@pytest.mark.parametrize("class_count", [2, 9])
def test_each_rounds_loss_is_that_of_its_scaled_logits(class_count):
    rng = np.random.default_rng(0)
    y, weight = np.arange(1500) % class_count, rng.uniform(0.1, 2, 1500)
    x = rng.normal(size=(class_count, 3))[y] + rng.normal(size=(1500, 3))
    table, rows = build_table_from_frame(x, y, weight, "classification"), np.arange(300, 1500)
    design = Design(table, np.arange(300), DesignConfig(link=SoftmaxLink()))
    booster = AdaBoostSolver(
        *design.training_set, classes=class_count, algorithm="samme", learning_rate=1, max_depth=5
    )
    for path in booster.advance(7), booster.advance(60):
        factors = 0.5 ** rng.integers(0, 8, len(path))
        logits = path.compute_outputs(design.compute_features(x[rows])) * factors[:, None, None]
        losses = -log_softmax(logits, axis=2)[:, np.arange(len(rows)), y[rows]]
        compute_loss = create_vote_log_loss(EvaluationSet(design, rows, Metric("log_loss")), path)
        expected = np.average(losses, axis=1, weights=weight[rows])
        np.testing.assert_allclose(compute_loss(factors), expected, rtol=1e-12)
