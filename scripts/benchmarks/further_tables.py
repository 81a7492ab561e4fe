"""Bundled and generated tables that played no part in choosing the defaults."""

import numpy as np
import pandas as pd
from sklearn import datasets


def load_statsmodels(name, target, drop=(), categorical=()):
    from statsmodels import datasets as bundled

    frame = getattr(bundled, name).load_pandas().data.drop(columns=list(drop))
    frame = frame.astype(dict.fromkeys(categorical, str))
    return frame.drop(columns=target), frame[target]


def make_classification():
    options = {"n_features": 20, "n_informative": 8, "n_classes": 4, "flip_y": 0.05}
    return datasets.make_classification(3000, **options, random_state=0)


def make_friedman():
    return datasets.make_friedman1(4000, noise=1, random_state=0)


# Each name's task, and the function that returns its inputs and its target.
FURTHER_TABLES = {
    "diabetes": ("regression", lambda: datasets.load_diabetes(return_X_y=True)),
    "wine": ("classification", lambda: datasets.load_wine(return_X_y=True)),
    "breast_cancer": ("classification", lambda: datasets.load_breast_cancer(return_X_y=True)),
    "anes96": ("classification", lambda: load_statsmodels("anes96", "vote")),
    "engel": ("regression", lambda: load_statsmodels("engel", "foodexp")),
    "fair": (
        "regression",
        lambda: load_statsmodels("fair", "affairs", categorical=["occupation", "occupation_husb"]),
    ),
    "modechoice": (
        "classification",
        lambda: load_statsmodels("modechoice", "choice", ["individual"]),
    ),
    "friedman1": ("regression", make_friedman),
    "hastie": ("classification", lambda: datasets.make_hastie_10_2(4000, random_state=0)),
    "clusters": ("classification", make_classification),
}


def load_further_table(name):
    """Return the task, the frame of inputs and the target of that table."""
    task, load = FURTHER_TABLES[name]
    x, y = load()
    return task, pd.DataFrame(x).rename(columns=str), np.asarray(y)
