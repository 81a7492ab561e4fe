"""GLM objectives, constraints and inference, against statsmodels and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.metrics import mean_tweedie_deviance

import fitpath
from fitpath import InputError
from fitpath.inference.predictor import Predictor

LOG = sm.families.links.Log()
FAMILIES = {
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(LOG),
    "tweedie": sm.families.Tweedie(LOG, var_power=1.5),
}
POWERS = {"poisson": 1, "gamma": 2, "tweedie": 1.5}


def make_claims(objective, row_count=400):
    rng = np.random.default_rng(0)
    x, exposure = rng.normal(size=(row_count, 2)), rng.uniform(0.5, 3, row_count)
    means = exposure * np.exp(0.5 + x @ [0.6, -0.3])
    y = rng.gamma(3, means / 3) if objective == "gamma" else rng.poisson(means) * 1.0
    return np.c_[x, exposure], y


def fit_reference(family, x, y, **options):
    covariance = options.pop("covariance", {"cov_type": "HC0"})
    model = sm.GLM(y, sm.add_constant(x), family, **options)
    start = model.fit(tol=1e-13).params
    return model.fit(start, method="newton", disp=False, **covariance)


@pytest.mark.parametrize("training", ["exact", "gd"])
@pytest.mark.parametrize("objective", FAMILIES)
def test_an_unpenalized_glm_is_that_of_statsmodels(run_on_arrays, objective, training, tmp_path):
    x, y = make_claims(objective)
    result = run_on_arrays(x, y, "ols", training, objective=objective, table={"exposure_index": 2})
    reference = fit_reference(FAMILIES[objective], x[:, :2], y, exposure=x[:, 2])
    np.testing.assert_allclose(result.coefficients.values[:, 0], reference.params, atol=1e-6)
    errors = reference.bse * np.sqrt(400 / 397)  # HC0 to HC1
    np.testing.assert_allclose(result.coefficients.wald_tests.standard_errors, errors, rtol=1e-6)
    expected = mean_tweedie_deviance(y, reference.fittedvalues, power=POWERS[objective])
    assert result.metrics["train_deviance"] == pytest.approx(expected)
    result.model.save(tmp_path)
    np.testing.assert_allclose(
        Predictor.load(tmp_path).predict(x), reference.fittedvalues, rtol=1e-5
    )


@pytest.mark.parametrize(
    ("name", "target", "objective", "exposure"),
    [("insurance", "Claims", "poisson", "Holders"), ("medexp", "med", "tweedie", None)],
)
def test_public_tables_agree_with_statsmodels(
    run_on_file, public_data, name, target, objective, exposure
):
    keys = {
        "objective": objective,
        "data__test_size": 0,
        "data__exposure": exposure or "",
        "data__clip": False,
    }
    result = run_on_file(f"real/{name}.csv", target, "ols", "exact", "none", **keys)
    frame = pd.read_csv(public_data / f"real/{name}.csv")
    y, options = frame.pop(target), {"exposure": frame.pop(exposure)} if exposure else {}
    x = pd.get_dummies(frame, drop_first=True, dtype=float)
    expected = fit_reference(FAMILIES[objective], x, y, **options).fittedvalues
    np.testing.assert_allclose(result.train.values, expected, rtol=1e-6)


@pytest.mark.parametrize("training", ["exact", "gd", "adam"])
@pytest.mark.parametrize("objective", [*FAMILIES, "huber"])
def test_every_objective_chooses_lam_by_its_deviance(run_on_arrays, objective, training):
    x, y = make_claims(objective, 200)
    keys = {"objective": objective, "validation__folds": 2, "data__test_size": 0.3}
    keys |= {"training__max_steps": 40} if training == "adam" else {}
    result = run_on_arrays(x, y, "lasso", training, "kfold", **keys)
    assert result.metric == "deviance" and result.path.chosen > 0
    assert result.metrics["test_deviance"] < 0.7 * result.metrics["baseline_test_deviance"]
    if objective != "huber":
        lower, upper = result.model.predict_interval(
            result.test.values, result.table.take_rows(result.test.rows)
        )
        assert (lower > 0 if objective == "gamma" else lower >= 0).all() and (upper > lower).all()
        assert result.metrics["test_coverage"] == pytest.approx(0.9, abs=0.1)


def test_huber_ignores_gross_outliers_in_any_unit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 1))
    y = 1e4 * (2 * x[:, 0] + rng.normal(0, 0.1, 300) + 50 * (x[:, 0] > 1.3))
    assert fitpath.OLS(objective="huber").fit(x, y).coef_[0] == pytest.approx(2e4, rel=0.05)
    assert fitpath.OLS().fit(x, y).coef_[0] > 5e4


@pytest.mark.parametrize(("objective", "value"), [("poisson", -1), ("gamma", 0), ("tweedie", -2)])
def test_a_target_outside_the_domain_is_named_by_row(run_on_arrays, objective, value):
    with pytest.raises(InputError, match=f"is {value} in row 3"):
        run_on_arrays([1, 2, 3, 4], [1, 2, value, 4], objective=objective)


def test_an_estimator_takes_its_exposure_from_a_column():
    x, y = make_claims("poisson")
    frame = pd.DataFrame(x, columns=["a", "b", "years"])
    model = fitpath.OLS(objective="poisson", exposure="years").fit(frame, y)
    assert model.predict(frame.eval("years = 2 * years")) == pytest.approx(2 * model.predict(frame))
    assert model.terms_ == ["a", "b"]
    with pytest.raises(InputError, match="needs an objective"):
        fitpath.OLS(exposure="years").fit(frame, y)


@pytest.mark.parametrize(
    ("shape", "objective"), [("counts", "poisson"), ("costs", "tweedie"), ("amounts", "gamma")]
)
def test_a_skewed_target_gets_advice_on_its_objective(run_on_arrays, shape, objective):
    x, noise = np.random.default_rng(0).normal(size=(2, 300))
    y = np.exp(x + noise)
    y = {"counts": np.floor(y), "costs": y * (y > 0.5), "amounts": y}[shape]
    assert any(f"model.objective={objective}" in note for note in run_on_arrays(x, y).notes)


@pytest.mark.parametrize("solver", ["exact", "gd"])
def test_monotone_signs_give_nonnegative_least_squares(noisy_data, solver):
    x, y = noisy_data
    keys = {"solver": solver, "early_stopping": False}
    actual = fitpath.OLS(monotone=[1, 1, 1], **keys).fit(x, y).coef_
    np.testing.assert_allclose(actual, LinearRegression(positive=True).fit(x, y).coef_, atol=1e-6)
    with pytest.raises(InputError, match="powers or products"):
        fitpath.OLS(monotone={0: 1}, degree=2).fit(x, y)


def test_a_worse_grade_is_never_scored_as_safer(run_on_file):
    keys = {"data__ordinal": {"sub_grade": "sorted"}, "monotone": {"sub_grade": 1}, "l1_ratio": 0}
    result = run_on_file("real/lending_club.csv", "Class", "logistic", "exact", **keys)
    table = result.table
    index = [column.name for column in table.columns].index("sub_grade")
    grades = np.arange(len(table.columns[index].levels))
    x = np.repeat(table.take_rows(result.test.rows[:50]), len(grades), axis=0)
    x[:, index] = np.tile(grades, 50)
    risks = result.model.predict(x)[:, table.classes.index("bad")].reshape(50, -1)
    assert (np.diff(risks) >= -1e-15).all() and (risks[:, -1] > risks[:, 0]).all()


def test_a_column_with_factor_zero_is_not_penalized(noisy_data):
    x, y = noisy_data
    actual = fitpath.Lasso(lam=150, penalty_factors={2: 0}).fit(x, y).coef_
    # By the Frisch-Waugh-Lovell theorem, the others are a lasso on what that column leaves.
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    residuals = np.c_[z[:, :2], y] - LinearRegression().fit(z[:, 2:], np.c_[z[:, :2], y]).predict(
        z[:, 2:]
    )
    expected = Lasso(150 / 120, tol=1e-13).fit(residuals[:, :2], residuals[:, 2]).coef_
    np.testing.assert_allclose(actual[:2] * x.std(axis=0)[:2], expected, atol=1e-7)
    assert abs((y - x @ actual) @ z[:, 2]) < 1e-7


@pytest.mark.parametrize("is_grouped", [False, True])
def test_robust_tests_of_least_squares_are_those_of_statsmodels(
    run_on_arrays, noisy_data, is_grouped
):
    x, y = noisy_data
    groups = np.arange(120) // 4
    table = {"key": groups * 1.0} if is_grouped else {}
    tests = run_on_arrays(x, y, table=table).coefficients.wald_tests
    options = (
        {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
        if is_grouped
        else {"cov_type": "HC1"}
    )
    reference = sm.OLS(y, sm.add_constant(x)).fit(**options)
    np.testing.assert_allclose(tests.standard_errors, reference.bse)
    np.testing.assert_allclose(np.c_[tests.lower, tests.upper], reference.conf_int())
    np.testing.assert_allclose(tests.p_values, reference.pvalues, rtol=1e-6)


def test_robust_errors_of_logistic_regression_are_those_of_statsmodels(run_on_arrays, noisy_data):
    x, y = noisy_data
    labels = y + np.random.default_rng(1).normal(0, 6, 120) > -15
    tests = run_on_arrays(x, labels, "logistic", lam=0).coefficients.wald_tests
    expected = fit_reference(sm.families.Binomial(), x, labels * 1.0).bse * np.sqrt(120 / 116)
    np.testing.assert_allclose(tests.standard_errors, expected, rtol=1e-5)


def test_bootstrap_frequencies_are_those_of_refitted_lassos(run_on_arrays):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(80, 6))
    y = 2 * x[:, 0] + 0.2 * x[:, 1] + rng.normal(size=80)
    result = run_on_arrays(x, y, "lasso", lam=12, validation__bootstrap=25)
    rng, selected = np.random.default_rng(0), []
    for rows in (rng.integers(80, size=80) for _ in range(25)):
        z = (x[rows] - x[rows].mean(axis=0)) / x[rows].std(axis=0)
        selected.append(Lasso(12 / 80, tol=1e-12).fit(z, y[rows]).coef_ != 0)
    frequencies = result.coefficients.selection_frequencies[1:]
    np.testing.assert_allclose(frequencies, np.mean(selected, axis=0))
    assert frequencies[0] == 1 and 0 < frequencies[1:].mean() < 0.8
