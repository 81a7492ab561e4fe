import numpy as np
import pandas as pd
import pytest
import torch
from joblib import parallel_config
from sklearn import ensemble, linear_model
from sklearn.datasets import load_diabetes, load_iris
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_info

import fitpath

NAMES = "OLS Ridge Lasso ElasticNet Logistic AdaBoostClassifier AdaBoostRegressor"
X, Y = load_diabetes(return_X_y=True, scaled=False)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.long] * (n == "Logistic")) for n in NAMES.split()]
)
def test_scikit_learns_checks_pass(name):
    results = check_estimator(getattr(fitpath, name)(), on_fail=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (fitpath.Ridge(degree=2, lam=30), linear_model.Ridge(30)),
        (
            fitpath.Lasso(degree=2, lam=900),
            linear_model.Lasso(900 / 442, tol=1e-12, max_iter=10**5),
        ),
        (
            fitpath.ElasticNet(degree=2, lam=90, l1_ratio=0.3),
            linear_model.ElasticNet(90 / 442, l1_ratio=0.3, tol=1e-12),
        ),
    ],
)
def test_the_documented_conversion_of_lam_gives_scikit_learns_fit(ours, theirs):
    terms = PolynomialFeatures(2, include_bias=False)
    x = np.delete(X, 1, axis=1)  # sex has two values, and so no square
    peer = make_pipeline(StandardScaler(), terms, StandardScaler(), theirs).fit(x, Y)
    ours.fit(x, Y)
    np.testing.assert_allclose(ours.predict(x), peer.predict(x), atol=1e-6)
    np.testing.assert_allclose(
        terms.transform(x) @ ours.coef_ + ours.intercept_, peer.predict(x), atol=1e-6
    )
    assert ours.terms_[8:11] == ["x8", "x0^2", "x0*x1"]


def test_logistic_is_scikit_learns_with_alpha_equal_to_lam():
    x, y = load_iris(return_X_y=True)
    labels = np.array(["c", "a", "b"])[y]
    weights = {"a": 3, "c": 0.5}
    theirs = linear_model.LogisticRegression(alpha=2, tol=1e-12, class_weight=weights)
    peer = make_pipeline(StandardScaler(), theirs).fit(x, labels)
    ours = fitpath.Logistic(lam=2, class_weight=weights).fit(x, labels)
    np.testing.assert_allclose(ours.predict_proba(x), peer.predict_proba(x), atol=1e-4)
    assert (ours.predict(x) == peer.predict(x)).all()


def test_the_module_predicts_and_has_gradients():
    model = fitpath.OLS(degree=3).fit(X[:, 2:4], Y)
    x = torch.tensor(X[:4, 2:4], requires_grad=True)
    np.testing.assert_allclose(model.module_(x).detach()[:, 0], model.predict(X[:4, 2:4]))
    assert torch.autograd.gradcheck(model.module_, x)


def test_a_frame_with_categories_and_missing_values_works_in_a_grid_search():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"size": rng.normal(size=200), "town": rng.choice(list("abc"), 200)})
    y = frame["size"] ** 2 + 3 * (frame["town"] == "b") + rng.normal(0, 0.01, 200)
    frame.loc[:3, "size"] = np.nan
    grid = {"lasso__degree": np.arange(1, 3), "lasso__lam": np.array([0.01, 100])}
    search = GridSearchCV(make_pipeline(fitpath.Lasso()), grid, cv=3).fit(frame, y)
    assert search.best_params_ == {"lasso__degree": 2, "lasso__lam": 0.01}
    new = pd.DataFrame({"size": [1.0, 1.0], "town": ["a", "b"]})
    np.testing.assert_allclose(search.predict(new), [1, 4], atol=0.05)


@pytest.mark.parametrize(
    ("folds", "groups"), [(TimeSeriesSplit(4), None), (GroupKFold(4), np.arange(len(Y)) // 7)]
)
def test_a_splitter_chooses_the_same_lam_as_a_grid_search(folds, groups):
    lams = [0.1, 3.0, 30.0, 300.0]
    peer = make_pipeline(StandardScaler(), linear_model.Ridge())
    search = GridSearchCV(
        peer, {"ridge__alpha": lams}, cv=folds, scoring="neg_root_mean_squared_error"
    )
    search.fit(X, Y, groups=groups)
    ours = fitpath.Ridge(lams, cv=folds).fit(X, Y, groups=groups)
    assert ours.lam_ == search.best_params_["ridge__alpha"]
    np.testing.assert_allclose(ours.path_.val.mean(0)[::-1], -search.cv_results_["mean_test_score"])


@pytest.mark.parametrize("estimator", [None, DecisionTreeClassifier(max_depth=1)])
def test_adaboost_has_scikit_learns_attributes_and_stages(estimator):
    x = np.random.default_rng(1).normal(size=(300, 4)).astype(np.float32)
    y = np.where((x**2).sum(axis=1) > 3.4, "out", "in")
    ours = fitpath.AdaBoostClassifier(estimator, n_estimators=20).fit(x, y)
    theirs = ensemble.AdaBoostClassifier(n_estimators=20).fit(x, y)
    for name in ("estimator_weights_", "estimator_errors_", "feature_importances_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)
    assert list(ours.staged_score(x, y)) == list(theirs.staged_score(x, y))
    assert (ours.estimators_[3].predict(x) == theirs.estimators_[3].predict(x)).all()
    np.testing.assert_allclose(list(ours.staged_predict_proba(x))[-1], ours.predict_proba(x))


def test_one_coefficient_a_column_lines_up_with_the_frame():
    frame = pd.DataFrame({"plan": ["a", "b"] * 221, "noise": X[:, 0], "area": X[:, 2]})
    selector = SelectFromModel(fitpath.Lasso(lam=1)).fit(frame, 3 * frame.area)
    assert selector.get_feature_names_out().tolist() == ["area"]
    assert selector.estimator_.terms_ == ["plan=b", "noise", "area"]


def test_sparse_input_gives_the_dense_fit():
    codes = X[:, :1]
    sparse, dense = (
        make_pipeline(OneHotEncoder(sparse_output=s), fitpath.Ridge()).fit(codes, Y).predict(codes)
        for s in (True, False)
    )
    np.testing.assert_allclose(sparse, dense)


def test_a_frame_with_numbers_for_names_may_hold_dates():
    frame = pd.DataFrame({0: pd.date_range("2024-01-01", periods=50), 1: X[:50, 2]})
    assert fitpath.OLS().fit(frame, np.arange(50)).score(frame, np.arange(50)) == pytest.approx(1)


@pytest.mark.parametrize(
    ("estimator", "row_count", "ending"),
    [
        (fitpath.Ridge(), 4, "lower cv. With a number for lam, no folds are needed."),
        (fitpath.GBMRegressor(), 4, "but training has 4: lower cv."),
        (fitpath.Ridge(degree=50), 99, "degree, use fewer columns, or name pairs in interactions."),
        (fitpath.Ridge(solver="x"), 99, "solver cannot be 'x'. Choose from: gd, exact, adam."),
        (fitpath.Ridge(monotone={"model.lam. A": 1}), 99, "A', whose levels have no order."),
    ],
)
def test_errors_name_arguments_and_no_other_config_key(estimator, row_count, ending):
    frame = pd.DataFrame(X).add_prefix("x").assign(**{"model.lam. A": ["a", "b"] * 221})
    with pytest.raises(fitpath.InputError) as error:
        estimator.fit(frame[:row_count], Y[:row_count])
    assert str(error.value).endswith(ending)
    assert not estimator.monotone or "monotone names 'model.lam. A'" in str(error.value)


def test_adaboost_keeps_every_round_on_a_single_split_without_early_stopping():
    noise = np.random.default_rng(0).integers(2, size=len(X))
    assert len(fitpath.AdaBoostClassifier(n_estimators=30, cv=0.3).fit(X, noise).estimators_) == 30


def test_cv_none_is_five_stratified_folds():
    x, y = load_iris(return_X_y=True)  # sorted by class
    assert fitpath.Logistic(cv=None).fit(x, y).lam_ == fitpath.Logistic(cv=5).fit(x, y).lam_


def test_a_single_split_keeps_its_own_model_even_with_nothing_to_choose():
    train, val = np.arange(300), np.arange(300, 442)
    actual = fitpath.Ridge(lam=1, cv=[(train, val)]).fit(X, Y).coef_
    np.testing.assert_allclose(actual, fitpath.Ridge(lam=1).fit(X[train], Y[train]).coef_)


def test_masked_cells_are_missing_and_leave_one_coefficient_a_column():
    x = np.random.default_rng(0).normal(size=(200, 3))
    y, mask = 3 * x[:, 1], np.zeros((200, 3), bool)
    mask[::10, 1] = True
    model = fitpath.OLS().fit(np.ma.array(np.where(mask, 1e4, x), mask=mask), y)
    np.testing.assert_allclose(model.coef_, [0, 3, 0], atol=0.15)
    assert (model.missing_coef_ != 0).tolist() == [False, True, False]
    with_nan = np.where(mask, np.nan, x)
    for selector in (
        SelectFromModel(fitpath.Ridge()),
        RFE(fitpath.Ridge(), n_features_to_select=1),
    ):
        assert selector.fit(with_nan, y).get_support().tolist() == [False, True, False]


def test_thread_limits_are_restored_after_fits_on_several_threads():
    limits = threadpool_info(), torch.get_num_threads()
    with parallel_config("threading"):
        cross_val_score(fitpath.Ridge(), X, Y, cv=12, n_jobs=4)
    counts = [
        {each["filepath"]: each["num_threads"] for each in info}
        for info in (limits[0], threadpool_info())
    ]
    assert counts[0].items() <= counts[1].items() and torch.get_num_threads() == limits[1]


@pytest.mark.parametrize("estimator", [fitpath.Logistic(l1_ratio=1), fitpath.AdaBoostClassifier()])
def test_multiclass_decision_scores_sum_to_zero(estimator):
    x, y = load_iris(return_X_y=True)
    np.testing.assert_allclose(estimator.fit(x, y).decision_function(x).sum(axis=1), 0, atol=1e-9)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.long
def test_scikit_learns_checks_pass_under_a_glm_objective():
    results = check_estimator(fitpath.Ridge(objective="poisson"), on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize(
    ("name", "value"),
    [("degree", 2.5), ("degree", "2"), ("l1_ratio", None), ("max_steps", None), ("monotone", 1)],
)
def test_an_argument_of_the_wrong_type_is_named(name, value):
    with pytest.raises(fitpath.InputError, match=f"^{name} must be "):
        fitpath.ElasticNet(**{name: value}).fit(X, Y)


def test_a_series_of_column_values_is_matched_by_its_index():
    frame, signs = pd.DataFrame({"a": X[:, 2], "b": X[:, 3]}), pd.Series({"b": 0, "a": -1})
    coefficients = fitpath.OLS(monotone=signs).fit(frame, Y).coef_
    assert coefficients[0] == 0 < coefficients[1]
