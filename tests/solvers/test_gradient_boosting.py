import lightgbm
import numpy as np
import pytest

from fitpath.solvers.losses import LogLoss, PoissonLoss, SquaredLoss
from fitpath.solvers.trees.gradient import FIXED_PARAMETERS, GradientBoostingSolver

PARAMETERS = {"num_leaves": 9, "min_data_per_group": 3, "min_data_in_leaf": 3, "seed": 1}


def make_rows(row_count=600):
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=(row_count, 2)), rng.integers(0, 40, row_count)])
    signal = np.sin(2 * x[:, 0]) + x[:, 1] + rng.normal(size=40)[x[:, 2].astype(int)]
    x[rng.random(row_count) < 0.2, 0] = np.nan
    return x, signal + 0.3 * rng.normal(size=row_count)


def start_solver(x, y, loss, **parameters):
    initial = np.zeros((max(1, loss.class_count), len(y)))
    return GradientBoostingSolver(
        x, y, np.ones(len(y)), initial, loss, [2], PARAMETERS | parameters, lambda index: 0.1
    )


@pytest.mark.parametrize("class_count", [2, 3])
def test_node_arrays_predict_as_lightgbm_does(class_count):
    x, signal = make_rows()
    y = np.digitize(signal, [0, 1][: class_count - 1]).astype(float)
    solver = start_solver(x, y, LogLoss(class_count), bagging_fraction=0.7, bagging_freq=1)
    solver.advance(7)
    path = solver.advance(13)
    assert path.collect_trees().word_counts.max() == 2
    for index in (0, 12):
        expected = solver.booster.predict(x, raw_score=True, num_iteration=8 + index, num_threads=1)
        outputs = path.compute_outputs(x)[index][:, int(class_count == 2) :]
        np.testing.assert_allclose(outputs, expected.reshape(len(x), -1), atol=1e-12)


def test_squared_loss_matches_lightgbms_own_objective():
    x, y = make_rows()
    parameters = PARAMETERS | FIXED_PARAMETERS | {"objective": "l2", "boost_from_average": False}
    booster = lightgbm.train(parameters, lightgbm.Dataset(x, y, categorical_feature=[2]), 20)
    outputs = start_solver(x, y, SquaredLoss()).advance(20).compute_outputs(x)[-1, :, 0]
    np.testing.assert_allclose(outputs, booster.predict(x, num_threads=1), atol=1e-5)


def test_a_value_that_training_lacked_gets_the_mean_over_training_rows():
    x, y = make_rows()
    trees = (path := start_solver(x, y, SquaredLoss(), num_leaves=2).advance(40)).collect_trees()
    for feature in (1, 2):  # a number without missing values, and a category
        assert feature in trees.features
        rows = np.tile(x[:1], (len(x) + 1, 1))
        rows[:, feature] = np.append(x[:, feature], np.nan)
        outputs = path.compute_outputs(rows)[-1, :, 0]
        assert outputs[-1] == pytest.approx(outputs[:-1].mean())
    roots = np.cumsum(trees.node_counts) - trees.node_counts
    assert (trees.covers[roots] == len(x)).all()
    assert trees.values[roots].sum() == pytest.approx(path.compute_outputs(x)[-1].mean())


def test_rounds_without_a_split_do_not_depend_on_the_strides():
    x, signal = make_rows(12)
    options = {"bagging_fraction": 0.5, "bagging_freq": 1}
    y = np.round(np.exp(signal))
    whole = start_solver(x, y, PoissonLoss(), **options).advance(30)
    assert 0 < len(whole.collect_trees().rounds) < 30
    solver = start_solver(x, y, PoissonLoss(), **options)
    parts = [solver.advance(steps).compute_outputs(x) for steps in (1, 1, 5, 23)]
    np.testing.assert_allclose(np.concatenate(parts), whole.compute_outputs(x), atol=1e-12)


@pytest.mark.parametrize("values", [(1, 2), (0, 1, 2), (-3, -2, -1), (2, 3, 4, 5, 6, 7, 8)])
def test_random_thresholds_separate_every_pair_of_values(values):
    x = np.zeros((140, 3))
    x[:, 0] = np.resize(values, len(x))
    y = x[:, 0] % 2
    outputs = start_solver(x, y, SquaredLoss(), extra_trees=True).advance(800).compute_outputs(x)
    np.testing.assert_allclose(outputs[-1, :, 0], y, atol=0.01)
