import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import torch
from scipy.special import expit, softmax
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import check_estimator

from fitpath import InputError, SplineClassifier, SplineRegressor
from fitpath.experiment.run import load_run_table
from fitpath.features.design import DesignConfig
from fitpath.features.spline_design import SplineDesign, TermGroup
from fitpath.inference.links import IdentityLink
from fitpath.inference.predictor import Predictor
from fitpath.reading.load import build_table_from_frame
from fitpath.selection.folds import make_folds
from fitpath.settings import DataSettings, ModelSettings, Settings, TableSettings
from fitpath.trainers import create_trainer
from fitpath.trainers.spline.gram import SplineGram


def draw_inputs(row_count, column_count=3, seed=0):
    rng = np.random.default_rng(seed)
    return rng, rng.uniform(-1, 1, (row_count, column_count))


def compute_truth(x):
    return np.sin(3 * x[:, 0]) + 2 * x[:, 0] * x[:, 1]


def compute_rms(values):
    return np.sqrt(np.mean(np.square(values)))


def fit_trainer(x, y, **model):
    settings = Settings(DataSettings(), ModelSettings("spline", **model))
    table, rows = build_table_from_frame(x, y, task="regression"), np.arange(len(y))
    trainer, folds = create_trainer(settings), make_folds(table, rows, settings.validation)
    return trainer, table, folds, trainer.fit(table, rows, folds)


NEW = draw_inputs(500, seed=1)[1]


def test_a_curve_and_a_pair_are_recovered_and_noise_is_ignored():
    rng, x = draw_inputs(600)
    y = compute_truth(x) + rng.normal(0, 0.3, 600)
    model = SplineRegressor().fit(x, y)
    assert compute_rms(model.predict(NEW) - compute_truth(NEW)) < 0.1
    assert model.feature_importances_[2] < 0.02
    assert model.curve_.axis == "step"
    for pairs in (False, [["x0", "x2"]]):
        additive = SplineRegressor(interactions=pairs, early_stopping=False).fit(x, y)
        assert compute_rms(additive.predict(NEW) - compute_truth(NEW)) > 0.6


def test_a_line_stays_a_line_and_a_step_stays_a_step():
    rng, x = draw_inputs(1000, 2)
    model = SplineRegressor(early_stopping=False)
    model.fit(x, 3 * x[:, 0] - x[:, 1])
    np.testing.assert_allclose(model.predict(NEW[:, :2]), NEW[:, :2] @ [3, -1], atol=1e-3)
    model.fit(x, (x[:, 0] > 0.2) + rng.normal(0, 0.05, 1000))
    points = np.array([[-0.5, 0], [0.1, 0], [0.3, 0], [0.8, 0]])
    np.testing.assert_allclose(model.predict(points), [0, 0, 1, 1], atol=0.06)


def test_levels_shrink_as_in_statsmodels_mixed_model():
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(30), rng.integers(5, 15, 30))
    y = rng.normal(0, 0.6, 30)[codes] + rng.normal(size=len(codes))
    frame = pd.DataFrame({"site": [f"site {code}" for code in codes]})
    peer = sm.MixedLM(y, np.ones(len(y)), codes).fit(reml=True, method="powell")
    model = SplineRegressor(early_stopping=False).fit(frame, y)
    np.testing.assert_allclose(model.predict(frame), peer.fittedvalues, atol=1e-3)


@pytest.mark.parametrize("objective", ["poisson", "gamma", "tweedie"])
def test_a_log_link_recovers_the_rate_under_exposure(objective):
    rng, x = draw_inputs(1000)
    exposure = rng.uniform(2, 20, 1000)
    mean = exposure * np.exp(np.sin(3 * x[:, 0]))
    y = rng.gamma(10, mean / 10) if objective == "gamma" else rng.poisson(mean)
    model = SplineRegressor(objective=objective, exposure=3, early_stopping=False)
    predictions = model.fit(np.column_stack([x, exposure]), y).predict(np.c_[NEW, np.full(500, 7)])
    assert compute_rms(np.log(predictions / 7) - np.sin(3 * NEW[:, 0])) < 0.07


def test_huber_ignores_gross_errors():
    rng, x = draw_inputs(600)
    y = np.sin(3 * x[:, 0]) + rng.normal(0, 0.2, 600) + 100 * (rng.random(600) < 0.03)
    model = SplineRegressor(objective="huber", early_stopping=False).fit(x, y)
    assert compute_rms(model.predict(NEW) - np.sin(3 * NEW[:, 0])) < 0.15


def test_three_classes_get_their_true_probabilities():
    def compute_probabilities(x):
        return softmax(np.c_[2 * np.sin(3 * x[:, 0]), 4 * x[:, 0] * x[:, 1], x[:, 1]], axis=1)

    rng, x = draw_inputs(2000)
    y = rng.multinomial(1, compute_probabilities(x)).argmax(axis=1)
    model = SplineClassifier(early_stopping=False).fit(x, y)
    assert np.abs(model.predict_proba(NEW) - compute_probabilities(NEW)).mean() < 0.04


def test_class_weights_shift_the_odds():
    rng, x = draw_inputs(1500, 1)
    y = np.where(rng.random(1500) < expit(2 * x[:, 0] - 1), "yes", "no")
    plain, weighted = (
        SplineClassifier(class_weight=weights, early_stopping=False).fit(x, y).decision_function(x)
        for weights in (None, {"yes": 3})
    )
    assert np.mean(weighted - plain) == pytest.approx(np.log(3), abs=0.05)


def test_the_unit_of_fractional_weights_changes_nothing():
    rng, x = draw_inputs(300)
    y, weight = compute_truth(x) + rng.normal(size=300), rng.uniform(0.5, 2, 300)
    small, large = (
        SplineRegressor(early_stopping=False).fit(x, y, weight * unit).predict(NEW)
        for unit in (1e-3, 1e4)
    )
    np.testing.assert_allclose(small, large, atol=1e-7)


def test_more_columns_than_rows_do_as_well_as_a_tuned_ridge():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(240, 3)) @ rng.normal(size=(3, 150)) + rng.normal(size=(240, 150))
    y = x[:, :30].mean(axis=1) + rng.normal(0, 0.1, 240)
    model = SplineRegressor(early_stopping=False).fit(x[:40], y[:40])
    peers = [Ridge(lam).fit(x[:40], y[:40]) for lam in (1, 10, 100)]
    errors = [compute_rms(each.predict(x[40:]) - y[40:]) for each in (model, *peers)]
    assert errors[0] < 1.25 * min(errors[1:])


def test_typos_neither_distort_the_fit_nor_give_unbounded_predictions():
    rng, x = draw_inputs(400)
    y = 2 * x[:, 0] + x[:, 0] * x[:, 1] + rng.normal(0, 0.1, 400)
    x[0, 0] = 1e4
    model = SplineRegressor(early_stopping=False).fit(x, y)
    assert compute_rms(model.predict(NEW) - NEW[:, 0] * (2 + NEW[:, 1])) < 0.1
    assert np.abs(model.predict(NEW * 1e300)).max() < 1.5 * np.abs(y).max()


def test_a_dates_trend_continues_for_as_long_as_it_was_observed():
    rng, days = np.random.default_rng(0), np.arange(2000)
    frame = pd.DataFrame({"day": pd.date_range("2020", periods=2000)})
    model = SplineRegressor(early_stopping=False)
    predictions = model.fit(frame[:300], days[:300] + rng.normal(0, 3, 300)).predict(frame)
    np.testing.assert_allclose(predictions[:550], days[:550], atol=12)
    assert predictions.max() < 620


@pytest.mark.parametrize("estimator", [SplineRegressor, SplineClassifier])
def test_monotone_curves_hold_everywhere_with_pairs(estimator):
    rng, x = draw_inputs(1500)
    truth = 3 * (x[:, 0] + 1) * (x[:, 2] > 0) + np.sin(6 * x[:, 0]) - x[:, 1] * (x[:, 0] + 1) - 2
    y = truth + rng.logistic(size=1500)
    model = estimator(monotone=[1, -1, 0], early_stopping=False)
    model.fit(x, y if estimator is SplineRegressor else y > 0)
    assert {0, 2} in [set(term) for term in model.module_.basis.term_features]
    for column, sign in ((0, 1), (1, -1)):
        grid = np.repeat(1.5 * NEW[:40], 201, axis=0)
        grid[:, column] = np.tile(np.linspace(-2, 2, 201), 40)
        steps = sign * np.diff(model.predictor_.compute_outputs(grid)[:, -1].reshape(40, 201))
        assert steps.min() > -1e-12
        assert steps.sum(axis=1).mean() > 0.5


def test_a_worse_grade_is_never_scored_as_safer(public_data):
    path = str(public_data / "real/lending_club.csv")
    data = TableSettings(path=path, target="Class", ordinal={"sub_grade": "sorted"})
    settings = Settings(data, ModelSettings("baseline"))
    table = load_run_table(settings)
    index = [column.name for column in table.columns].index("sub_grade")
    bad, level_count = table.classes.index("bad"), len(table.columns[index].levels)
    assert table.positive == bad
    settings = replace(settings, model=ModelSettings("spline", monotone={"sub_grade": 1}))
    predictor = create_trainer(settings).fit(table, np.arange(len(table)), []).predictor
    grid = np.repeat(table.take_rows(np.arange(200)), level_count, axis=0)
    grid[:, index] = np.tile(np.arange(level_count), 200)
    risks = predictor.predict(grid)[:, bad].reshape(200, level_count)
    assert np.diff(risks).min() > -1e-15
    assert (risks[:, -1] > risks[:, 0]).all()


def test_a_folds_model_is_the_refit_of_its_training_rows_and_ignores_the_others():
    rng, x = draw_inputs(300)
    y = compute_truth(x) + rng.normal(0, 0.3, 300)
    trainer, table, folds, fit = fit_trainer(x, y)
    assert fit.explain().metrics["n_pairs"] >= 1
    expected = fit.fold_predictors[0].predict(NEW)
    np.testing.assert_allclose(fit.refit(folds[0].train).predictor.predict(NEW), expected)

    trainer.settings.training.early_stopping = False
    changed = y.copy()
    changed[folds[0].val] = 50 * x[folds[0].val, 1] * x[folds[0].val, 2]
    first, second = (
        trainer.fit(replace(table, y=target), fit.rows, folds[:2]).fold_predictors[0].predict(NEW)
        for target in (y, changed)
    )
    np.testing.assert_array_equal(first, second)
    assert 0 < trainer.estimate_cost(table, fit.rows[:99]) < trainer.estimate_cost(table, fit.rows)


def test_the_saved_module_is_its_documented_formula(tmp_path):
    rng, x = draw_inputs(300)
    model = SplineRegressor(early_stopping=False).fit(x, compute_truth(x) + rng.normal(0, 0.3, 300))
    model.predictor_.save(tmp_path)
    loaded, points = Predictor.load(tmp_path), 2 * NEW
    basis, head = loaded.module.basis, loaded.module.head
    factors = np.array(
        [
            np.interp(points[:, feature], basis.knots[feature], values)
            for feature, values in zip(basis.factor_features, basis.values, strict=True)
        ]
    )
    terms = np.array([factors[list(term)].prod(axis=0) for term in basis.terms])
    weights = (head.weight[0] * basis.scaling.inverse_scale).detach().numpy()
    np.testing.assert_allclose(
        weights @ terms + head.bias.item(), model.predict(points), atol=1e-12
    )
    np.testing.assert_array_equal(loaded.predict(points), model.predict(points))
    kinds = [basis.group_kinds[group] for group in basis.term_groups]
    assert "pair" in kinds
    assert [kind == "pair" for kind in kinds] == [len(term) == 2 for term in basis.terms]
    assert torch.autograd.gradcheck(loaded.module, torch.tensor(NEW[:3], requires_grad=True))


def test_adam_approaches_the_exact_fit_and_keeps_a_constraint(run_frame):
    rng, x = draw_inputs(300)
    frame = pd.DataFrame(x, columns=list("abc"))
    frame["y"] = 100 * (compute_truth(x) + rng.normal(0, 0.3, 300))
    shared = (
        "model=spline",
        "model.monotone={c:1}",
        "validation=holdout",
        "validation.show_test=true",
    )
    exact = run_frame(frame, *shared, "training=exact")
    adam = run_frame(frame, *shared, "training=adam", "training.max_steps=150")
    assert adam.metrics["test_rmse"] == pytest.approx(exact.metrics["test_rmse"], rel=0.1)
    assert len(adam.curve.test) > len(exact.curve.test)
    assert (adam.model.predict(NEW + np.array([0, 0, 0.1])) >= adam.model.predict(NEW) - 1e-9).all()


def test_squared_loss_never_holds_the_terms_of_all_rows():
    rng, x = draw_inputs(40_000, 4)
    y = np.sign(x).sum(axis=1) + rng.normal(size=len(x))
    trainer = create_trainer(Settings(DataSettings(), ModelSettings("spline", interactions=False)))
    table = build_table_from_frame(x, y, task="regression")
    tracemalloc.start()
    try:
        fit = trainer.fit(table, np.arange(len(y)), [])
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 8 * len(x) * fit.predictor.module.term_count / 3


def test_a_trend_continues_into_a_tail_only_if_its_rows_follow_it():
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(0, 1, 996), [3, 4, 5, 6])[:, None] + np.zeros(40)
    x[:, 1:] = rng.normal(size=(1000, 39))
    point, noise = np.append(5.5, np.zeros(39))[None], rng.normal(0, 0.1, 1000)
    model = SplineRegressor(interactions=False, early_stopping=False)
    assert model.fit(x, x[:, 0] + noise).predict(point) == pytest.approx(5.5, abs=0.3)
    assert model.fit(x, x[:, 0].clip(0, 1) + noise).predict(point) == pytest.approx(1, abs=0.3)


def test_a_fit_that_keeps_its_last_step_has_converged():
    _, x = draw_inputs(100, 1)
    model = SplineRegressor().fit(x, np.sin(3 * x[:, 0]))
    assert (model.best_step_, len(model.curve_.positions), model.status_) == (3, 3, "converged")


def test_an_unknown_column_in_a_pair_is_named():
    _, x = draw_inputs(30)
    with pytest.raises(InputError, match="interactions names 'x9'"):
        SplineRegressor(interactions=[["x0", "x9"]]).fit(x, x[:, 0])


@pytest.mark.parametrize("objective", ["squared", "poisson", "huber"])
def test_constant_inputs_or_targets_give_the_mean(objective):
    _, x = draw_inputs(40)
    model = SplineRegressor(objective=objective)
    np.testing.assert_allclose(model.fit(x, np.full(40, 3.0)).predict(NEW), 3)
    np.testing.assert_allclose(model.fit(0 * x, np.tile([2.0, 4.0], 20)).predict(NEW), 3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [SplineRegressor, SplineClassifier])
@pytest.mark.long
def test_scikit_learns_checks_pass(estimator):
    results = check_estimator(estimator(cv=2), on_fail=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_the_gram_matrix_of_tabulated_terms_equals_that_of_expanded_ones():
    rng, numbers = draw_inputs(45_000, 3)
    frame = pd.DataFrame(numbers, columns=["a", "b", "c"]).assign(
        few=rng.integers(4, size=45_000) * 1.0,
        level=pd.Categorical(rng.integers(40, size=45_000)),
        grade=pd.Categorical(rng.integers(15, size=45_000), ordered=True),
    )
    frame.loc[::7, ["b", "grade"]] = np.nan
    weight, y = rng.uniform(0.1, 3, 45_000), compute_truth(numbers) + 100
    table = build_table_from_frame(frame, y, weight, task="regression")
    config = DesignConfig(link=IdentityLink(), encode_order=True, allow_sparse=False)
    design = SplineDesign(table, np.arange(45_000), config, np.zeros(6))
    pairs = [(design.variables[0].factors[0], each.factors[0]) for each in design.variables[1:]]
    basis = design.build_basis([*design.groups, TermGroup("pair", pairs, np.ones(len(pairs)))])

    columns = np.c_[design.compute_terms(basis, design.rows), y - 99, np.ones(45_000)]
    expected = columns.T * weight @ columns
    gram = SplineGram(design, basis, 99)
    assert len(gram._tables) == 5
    np.testing.assert_allclose(gram.compute(), expected, rtol=1e-9, atol=1e-8)


@pytest.mark.parametrize("kind", ["survey", "uneven"])
def test_row_weights_neither_overfit_nor_flatten_the_curves(kind):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(2300, 4))
        y = 2 * x[:, 0] + x[:, 1] + rng.normal(size=2300)
        weight = rng.integers(20, 100, 300) if kind == "survey" else rng.lognormal(0, 2, 300)
        model = SplineRegressor().fit(x[:300], y[:300], sample_weight=weight)
        assert model.score(x[300:], y[300:]) > 0.7, seed
