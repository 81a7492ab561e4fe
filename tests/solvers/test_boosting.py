import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.datasets import load_digits, load_iris
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier

from fitpath.inference.errors import InputError
from fitpath.solvers.path import Status
from fitpath.solvers.trees import AdaBoostSolver

seeds = st.integers(0, 10_000)
variants = pytest.mark.parametrize(
    ("algorithm", "classes"),
    [("samme", 2), ("samme", 4), ("samme_r", 2), ("samme_r", 4), ("r2", 0)],
)


def fit_booster(x, y, weight=None, *, rounds=20, classes=2, **options):
    defaults = {"algorithm": "samme" if classes else "r2", "learning_rate": 1.0, "max_depth": 1}
    booster = AdaBoostSolver(
        np.asarray(x, float).reshape(len(y), -1),
        np.asarray(y, float),
        np.ones(len(y)) if weight is None else weight,
        classes=classes,
        **defaults | options,
    )
    booster.advance(rounds)
    return booster


def predict_final(booster, x):
    return booster.build_module().staged(np.asarray(x, float).reshape(len(x), -1), -1)[0]


def generate_problem(seed, classes, rows=200):
    """Inputs are exact in float32, on which scikit-learn splits."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 4)).astype(np.float32).astype(float)
    y = x @ rng.normal(size=4) + x[:, 0] ** 2 + rng.normal(size=rows)
    return x, np.argsort(np.argsort(y)) * classes // rows if classes else y, rng


@given(seeds, st.integers(2, 5), st.integers(1, 3), st.sampled_from([0.1, 0.5, 1.0]))
def test_samme_matches_scikit_learn(seed, classes, depth, rate):
    x, y, rng = generate_problem(seed, classes, 300)
    weight = rng.uniform(0.1, 2, len(y))
    tree = DecisionTreeClassifier(max_depth=depth)
    reference = AdaBoostClassifier(tree, n_estimators=15, learning_rate=rate, random_state=0)
    reference.fit(x, y, weight)
    booster = fit_booster(
        x, y, weight, rounds=15, classes=classes, max_depth=depth, learning_rate=rate
    )
    assert_allclose(
        booster.votes, reference.estimator_weights_[: len(reference)], atol=1e-9, rtol=0
    )
    assert_allclose(
        booster.errors, reference.estimator_errors_[: len(reference)], atol=1e-9, rtol=0
    )
    assert_array_equal(
        booster.build_module().staged(x).argmax(axis=2), list(reference.staged_predict(x))
    )
    if depth == 1:  # in a small node, two columns may give the same partition
        assert_allclose(booster.compute_importances(), reference.feature_importances_, atol=1e-9)


@given(seeds, st.integers(2, 4))
def test_samme_r_follows_the_published_steps(seed, classes):
    x, y, _ = generate_problem(seed, classes)
    booster = fit_booster(x, y, rounds=4, classes=classes, algorithm="samme_r", learning_rate=0.3)
    weight, logits = np.full(len(y), 1 / len(y)), 0
    coding = np.where(np.eye(classes)[y], 1, -1 / (classes - 1))
    for _ in range(4):
        probabilities = DecisionTreeClassifier(max_depth=1).fit(x, y, weight).predict_proba(x)
        logs = np.log(probabilities.clip(np.finfo(float).eps))
        logits += 0.3 * logs
        weight *= np.exp(-0.3 * (classes - 1) / classes * (coding * logs).sum(axis=1))
        weight /= weight.sum()
    assert_allclose(booster.row_weights, weight, rtol=1e-6)
    shortfalls = logits - logits.max(axis=1, keepdims=True)
    assert_allclose(2 * np.sinh(predict_final(booster, x) / 2), shortfalls, atol=1e-7)


@pytest.mark.parametrize("learner", [None, LinearRegression])
@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_r2_follows_the_published_steps(loss, learner):
    x, y, _ = generate_problem(0, 0)
    booster = fit_booster(
        x, y, rounds=5, classes=0, max_depth=3, loss=loss, learning_rate=0.5, learner=learner
    )
    weight = np.full(len(y), 1 / len(y))
    assert len(booster.votes) == 5
    for round_index, predicted in enumerate(booster.build_module().predict_each_learner(x, 5)):
        assert_allclose(booster.first_weights[round_index], weight)
        relative_errors = abs(predicted - y) / abs(predicted - y).max()
        losses = {
            "linear": relative_errors,
            "square": relative_errors**2,
            "exponential": 1 - np.exp(-relative_errors),
        }[loss]
        error = weight @ losses
        beta = error / (1 - error)
        assert (booster.errors[round_index], booster.votes[round_index]) == pytest.approx(
            (error, -0.5 * np.log(beta))
        )
        weight *= beta ** (0.5 * (1 - losses))
        weight /= weight.sum()
    assert_allclose(booster.row_weights, weight)


@variants
@given(seed=seeds, depth=st.integers(2, 4), rounded=st.booleans())
def test_integer_weights_equal_repeated_rows(algorithm, classes, seed, depth, rounded):
    x, y, rng = generate_problem(seed, classes, 60)
    x = x.round() if rounded else x
    counts = rng.integers(0, 4, len(y))
    rows = rng.permutation(np.repeat(np.arange(len(y)), counts))
    options = {"algorithm": algorithm, "classes": classes, "max_depth": depth, "rounds": 8}
    options["learning_rate"] = 0.1 if algorithm == "samme_r" else 1.0
    weighted, repeated = (
        fit_booster(x, y, counts * 1.0, **options),
        fit_booster(x[rows], y[rows], **options),
    )
    new = rng.normal(size=(200, 4))
    assert_allclose(predict_final(weighted, new), predict_final(repeated, new), atol=1e-7)
    assert_allclose(weighted.row_weights, np.bincount(rows, repeated.row_weights, len(y)))


@variants
def test_results_do_not_depend_on_round_batching(algorithm, classes):
    x, y, _ = generate_problem(3, classes)
    options = {"algorithm": algorithm, "classes": classes, "max_depth": 3}
    booster = fit_booster(x, y, rounds=0, **options)
    paths = [booster.advance(steps) for steps in (0, 1, 7, 0, 12)]
    assert [len(path) for path in paths] == [0, 1, 7, 0, 12]
    outputs = np.concatenate([path.compute_outputs(x) for path in paths])
    assert_array_equal(outputs, fit_booster(x, y, **options).build_module().staged(x))
    assert_array_equal(outputs[7], booster.build_module(8).staged(x)[-1])
    assert booster.ended is None
    assert booster.first_weights.shape == (5, len(y))


@pytest.mark.parametrize("learner", [None, lambda: DecisionTreeClassifier(max_depth=1)])
@pytest.mark.parametrize("algorithm", ["samme", "samme_r"])
def test_an_absent_class_is_never_predicted(algorithm, learner):
    x, y, _ = generate_problem(4, 2)
    options = {"algorithm": algorithm, "learner": learner}
    logits = predict_final(fit_booster(x, 2 * y + 1, classes=5, **options), x)
    assert logits.shape == (len(y), 5) and np.isfinite(logits).all()
    assert_allclose(logits[:, [1, 3]], predict_final(fit_booster(x, y, **options), x))
    assert set(logits.argmax(axis=1)) == {1, 3}
    assert set(predict_final(fit_booster(x, np.ones(len(y)), **options), x).argmax(axis=1)) == {1}


@pytest.mark.parametrize("algorithm", ["samme", "samme_r", "r2"])
@pytest.mark.parametrize(
    ("rate", "weights"), [(25, [1]), (1, [1e-300]), (1, [1e308]), (1, [1, 1e-300]), (25, [1e-300])]
)
def test_extreme_rates_and_weights_stay_finite(algorithm, rate, weights):
    x, y = load_iris(return_X_y=True)
    classes = 0 if algorithm == "r2" else 3
    weight = np.resize(np.array(weights, float), len(y))
    booster = fit_booster(x, y, weight, classes=classes, algorithm=algorithm, learning_rate=rate)
    for values in booster.votes, booster.compute_importances(), booster.build_module().staged(x):
        assert np.isfinite(values).all()
    assert booster.row_weights.sum() == pytest.approx(1)
    if rate == 25 and classes:
        assert booster.ended == Status.WEIGHTS_COLLAPSED


@pytest.mark.parametrize(("algorithm", "classes"), [("samme", 2), ("samme_r", 2), ("r2", 0)])
def test_a_perfect_learner_ends_the_fit(algorithm, classes):
    x, y = range(4), [0, 0, 1, 1]
    booster = fit_booster(x, y, algorithm=algorithm, classes=classes)
    assert booster.ended == Status.PERFECT and len(booster.advance(5)) == 0
    assert len(booster.votes) == 1 and np.isfinite(booster.votes).all()
    outputs = predict_final(booster, x)
    assert_allclose(softmax(outputs, axis=1)[:, 1] if classes else outputs[:, 0], y, atol=0.01)


@pytest.mark.parametrize("algorithm", ["samme", "samme_r"])
def test_xor_error_suggests_deeper_trees(algorithm):
    with pytest.raises(InputError, match=r"no better than chance.*deeper trees"):
        fit_booster([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0], algorithm=algorithm)


def test_a_later_learner_no_better_than_chance_is_dropped():
    booster = fit_booster([1, 1, 1], [0, 0, 1])
    assert booster.ended == Status.NO_BETTER_THAN_CHANCE
    assert_allclose(booster.votes, [np.log(2)])
    assert len(booster.build_module()) == len(booster.first_weights) == 1


def test_r2_keeps_a_first_tree_with_error_above_half():
    booster = fit_booster([1, 1], [0, 2], classes=0)
    assert booster.ended == Status.NO_BETTER_THAN_CHANCE
    assert predict_final(booster, [1]) == 1


def test_chance_depends_on_the_number_of_classes():
    booster = fit_booster(range(5), range(5), classes=5, rounds=1)
    assert (booster.errors[0], booster.votes[0]) == pytest.approx((0.6, 0.98083), abs=5e-6)


@pytest.mark.parametrize("algorithm", ["samme", "samme_r"])
def test_probabilities_have_low_log_loss(algorithm):
    x, y = load_iris(return_X_y=True)
    logits = predict_final(fit_booster(x, y, classes=3, algorithm=algorithm, rounds=50), x)
    assert log_loss(y, softmax(logits, axis=1)) < 0.3


def test_samme_r_is_not_so_confident_that_log_loss_keeps_one_round():
    x, y = load_digits(return_X_y=True)
    booster = fit_booster(x[::2], y[::2], classes=10, algorithm="samme_r", max_depth=5, rounds=60)
    logits = booster.build_module().staged(x[1::2])
    kept = min(logits, key=lambda stage: log_loss(y[1::2], softmax(stage, axis=1)))
    assert (kept.argmax(axis=1) == y[1::2]).mean() > 0.9


@pytest.mark.parametrize("learner", [None, LinearRegression])
def test_an_outlier_of_weight_0_has_no_effect(learner):
    x, y, _ = generate_problem(5, 0)
    options = {"classes": 0, "max_depth": 3, "learner": learner}
    weight = np.r_[0.0, np.ones(len(y))]
    booster = fit_booster(np.vstack([x[0] + 1e-3, x]), np.r_[1e12, y], weight, **options)
    assert_array_equal(predict_final(booster, x), predict_final(fit_booster(x, y, **options), x))
    assert booster.row_weights[0] == booster.first_weights[-1, 0] == 0


def test_r2_does_not_depend_on_origins_and_units():
    x, y, _ = generate_problem(6, 0)
    transformed = x * [1e3, 1, 1e-3, 7] + 100
    expected = predict_final(fit_booster(x, y, classes=0, max_depth=3), x)
    assert_allclose(
        predict_final(fit_booster(transformed, 3 * y + 1, classes=0, max_depth=3), transformed),
        3 * expected + 1,
    )


@given(seed=seeds, depth=st.integers(1, 4), is_discrete=st.booleans())
def test_r2_does_not_depend_on_column_order(seed, depth, is_discrete):
    x, y, rng = generate_problem(seed, 0, 60)
    if is_discrete:  # balanced indicators, which tie often
        x, y = x > np.median(x, axis=0), y.round()
    order, new = rng.permutation(4), rng.normal(size=(200, 4))
    options = {"classes": 0, "max_depth": depth, "rounds": 8}
    expected, actual = fit_booster(x, y, **options), fit_booster(x[:, order], y, **options)
    assert_array_equal(predict_final(actual, new[:, order]), predict_final(expected, new))
    assert_allclose(actual.compute_importances(), expected.compute_importances()[order], atol=1e-12)


def test_wrapped_learners_are_seeded():
    x, y, _ = generate_problem(7, 2)
    votes = [
        fit_booster(x, y, learner=lambda: ExtraTreeClassifier(max_depth=3), seed=seed).votes
        for seed in (0, 0, 1)
    ]
    assert_array_equal(votes[0], votes[1])
    assert not np.array_equal(votes[0], votes[2])


def test_importances_of_wrapped_learners():
    x, y, _ = generate_problem(8, 2)
    stumps = fit_booster(x, y, learner=lambda: DecisionTreeClassifier(max_depth=1))
    assert_allclose(stumps.compute_importances(), fit_booster(x, y).compute_importances())
    assert_array_equal(
        fit_booster(x, y, rounds=2, learner=LogisticRegression).compute_importances(), [0] * 4
    )


class Signs:
    def fit(self, x, y, sample_weight):
        return self

    def predict(self, x):
        return np.sign(x[:, 0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learner": KNeighborsClassifier}, "KNeighborsClassifier takes no sample weights"),
        ({"learner": SVC, "algorithm": "samme_r"}, "SVC has no predict_proba"),
        ({"learner": DecisionTreeRegressor}, "needs a classifier"),
        ({"learner": SVC, "classes": 0}, "needs a regressor"),
        ({"learner": Signs}, "Signs predicted values that are not classes from 0 to 1"),
        ({"algorithm": "r2"}, "cannot be 'r2'"),
        ({"classes": 0, "loss": "squared"}, "Did you mean 'square'"),
        ({"classes": 1}, "numbered from 0 to 0"),
        ({"weight": np.zeros(200)}, "weight 0"),
    ],
)
def test_invalid_options_raise_input_error(options, message):
    x, y, _ = generate_problem(9, 2)
    with pytest.raises(InputError, match=message):
        fit_booster(x, y, **options)
