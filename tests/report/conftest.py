import csv
from functools import cache

import numpy as np
import pytest

from fitpath.experiment.run import load_run_table, run_experiment
from fitpath.settings import (
    DataSettings,
    GeneratedSettings,
    ModelSettings,
    Settings,
    TableSettings,
    TrainingSettings,
    ValidationSettings,
)

LONG_NAME = "A very long name, as a questionnaire might have for its question number"


def write_edge_case_table(path):
    """Write special characters in names, and every column kind. Row 8's price is 500 too high."""
    rng = np.random.default_rng(0)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        names = [
            "_면적",
            "=SUM(A1)",
            LONG_NAME,
            "row",
            "when",
            "<b>",
            "ok",
            "$x^$",
            "kind",
            "w",
            "same",
        ]
        writer.writerow(names)
        for i in range(160):
            a, b, c, d, noise = rng.normal(size=5).round(3)
            price = round(30 * a + 9 * b + noise + 500 * (i == 7), 3)
            day, region = f"{2000 + i // 12}-{i % 12 + 1:02}-05", ("서울", "_east", "$a$")[i % 3]
            kind = f"{LONG_NAME} {i % 32}"
            writer.writerow(
                [a, b, c if i % 7 else "", d, day, region, i % 2 == 1, price, kind, i % 3, 5]
            )
    return str(path)


@pytest.fixture(scope="session")
def get_result(tmp_path_factory):
    """Return a function from a run's name to its cached Result."""
    path = write_edge_case_table(tmp_path_factory.mktemp("report") / "edge_cases.csv")

    def build_table_settings(target="$x^$", **keys):
        keys = keys if "features" in keys else {"drop": ["kind", "same"], **keys}
        return TableSettings(path=path, target=target, clip=False, **keys)

    sine = GeneratedSettings(seed=7)
    moons = GeneratedSettings("moons", seed=42, n_train=375, n_test=125)
    exact, none = TrainingSettings("exact"), ValidationSettings("none")
    lasso, ols = ModelSettings("lasso", degree=15), ModelSettings("ols")
    logistic = ModelSettings("logistic", lam=1)
    runs = {
        "sine": Settings(sine, lasso, validation=ValidationSettings(learning_curve=True)),
        "diverged": Settings(
            GeneratedSettings(seed=7, n_train=18, clip=False),
            ModelSettings("ols", degree=17),
            exact,
        ),
        "holdout": Settings(
            sine, ModelSettings(lam=[0, 1e-3, 1]), exact, ValidationSettings("holdout")
        ),
        "boosted": Settings(moons, ModelSettings("adaboost", n_estimators=30, threshold="20%")),
        "iris": Settings(DataSettings("iris"), logistic, exact),
        "regressed labels": Settings(DataSettings("iris", log=["y"]), ols, exact),
        "edge cases": Settings(build_table_settings(), ModelSettings("lasso"), exact),
        "weighted": Settings(
            build_table_settings("ok", weight="w", test_size=0), logistic, exact, none
        ),
        "dated": Settings(
            build_table_settings(features=["when"]), ols, exact, ValidationSettings("time")
        ),
        "constant": Settings(
            build_table_settings("same", features=["row"]), ModelSettings("ridge"), exact
        ),
        "baseline": Settings(build_table_settings(features=["<b>"]), ModelSettings("baseline")),
        "many classes": Settings(
            build_table_settings("kind", features=["_면적", LONG_NAME]), logistic, exact, none
        ),
    }
    return cache(lambda name: run_experiment(runs[name], load_run_table(runs[name])))
