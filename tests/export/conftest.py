import sqlite3
from contextlib import closing
from datetime import date, datetime, time
from functools import cache

import duckdb
import numpy as np
import pandas as pd
import pytest

from fitpath.config.sources import ConfigSources
from fitpath.experiment.run import load_run_table, run_experiment
from fitpath.export.description import describe_predictor
from fitpath.export.python import generate_python
from fitpath.export.sql import SqlOptions, generate_sql
from fitpath.inference.parse import parse_frame
from fitpath.jobs.plan import build_plan

SQL_TYPES = {
    str: "TEXT",
    float: "DOUBLE PRECISION",
    int: "BIGINT",
    bool: "BOOLEAN",
    date: "DATE",
    datetime: "TIMESTAMP",
    pd.Timestamp: "TIMESTAMP",
    time: "TIME",
}


def quote_name(name):
    return '"' + name.replace('"', '""') + '"'


class Engine:
    """Runs exports in Python, or in the real database of the dialect `name`."""

    def __init__(self, name, connection=None):
        self.name, self.connection = name, connection

    def load_rows(self, rows, table="input"):
        """Creates `table`, in which each column has the type of its first cell that is not None."""
        definitions = []
        for name in rows[0]:
            kind = next((type(row[name]) for row in rows if row[name] is not None), str)
            definitions.append(f"{quote_name(name)} {SQL_TYPES[kind]}")
        table, values = quote_name(table), [list(row.values()) for row in rows]
        self.connection.execute(f"DROP TABLE IF EXISTS {table}")
        self.connection.execute(f"CREATE TABLE {table} ({', '.join(definitions)})")
        if self.name == "postgres":
            with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in values:
                    copy.write_row(row)
            return
        cells = [str(x) if isinstance(x, date | time) else x for row in values for x in row]
        placeholders = ", ".join([f"({', '.join('?' * len(definitions))})"] * len(rows))
        self.connection.execute(f"INSERT INTO {table} VALUES {placeholders}", cells)

    def run_query(self, query):
        cursor = self.connection.execute(query)
        return pd.DataFrame(cursor.fetchall(), columns=[entry[0] for entry in cursor.description])

    def predict(self, predictor, rows):
        """Returns the export's results as a frame, without the export's own check."""
        return self.run_description(describe_predictor(predictor), rows)

    def run_description(self, description, rows):
        if self.name == "python":
            exec(generate_python(description), namespace := {})
            return pd.DataFrame(namespace["predict"](rows))
        self.load_rows([row | {"row": index} for index, row in enumerate(rows)])
        query = generate_sql(description, SqlOptions(self.name, kept_columns=["row"]))
        return self.run_query(query).sort_values("row", ignore_index=True).drop(columns="row")

    def assert_agrees(self, predictor, rows):
        x = parse_frame(pd.DataFrame(rows, dtype=object), predictor.columns)
        self.assert_equal(self.predict(predictor, rows), pd.DataFrame(predictor.predict_details(x)))

    def assert_equal(self, actual, expected):
        if self.name == "sqlite":  # whose booleans are integers
            actual = actual.astype(dict.fromkeys(expected.select_dtypes(bool), bool))
        pd.testing.assert_frame_equal(actual, expected, rtol=1e-9, atol=1e-11, check_dtype=False)


@pytest.fixture(scope="session")
def postgres_uri(start_postgres):
    with start_postgres("password") as uri:
        yield uri


@pytest.fixture(scope="session")
def postgres_engine(postgres_uri):
    import psycopg

    with psycopg.connect(postgres_uri, autocommit=True, options="-c jit=off") as connection:
        yield Engine("postgres", connection)


@pytest.fixture(
    scope="session",
    params=["python", "sqlite", "duckdb", pytest.param("postgres", marks=pytest.mark.slow)],
)
def engine(request):
    if request.param == "python":
        yield Engine("python")
    elif request.param == "postgres":
        yield request.getfixturevalue("postgres_engine")
    else:
        is_sqlite = request.param == "sqlite"
        connection = (
            sqlite3.connect(":memory:") if is_sqlite else duckdb.connect(config={"threads": 1})
        )
        with closing(connection):
            yield Engine(request.param, connection)


@pytest.fixture(scope="session")
def houses():
    """Inputs of every kind, with quotes in a name and in the levels."""
    rng, size = np.random.default_rng(0), 400
    towns = ["O'Fallon", 'the "Heights"', "a\\b %s {0} :text", "서울", "two\nlines", None]
    return pd.DataFrame(
        {
            "area": rng.lognormal(4.5, 0.5, size),
            'owner\'s "age"': np.where(rng.random(size) < 0.1, np.nan, rng.uniform(20, 80, size)),
            "town": rng.choice(towns, size),
            "grade": rng.choice(["low", "middle", "high"], size),
            "garden": rng.random(size) < 0.4,
            "sold": pd.Timestamp("2019") + pd.to_timedelta(rng.integers(0, 30_000, size), "h"),
            "years": rng.uniform(0.5, 3, size),
        }
    )


@pytest.fixture(scope="session")
def new_rows(houses):
    """Typed rows, with missing values, unseen levels and numbers far beyond training's range."""
    rows = houses[:60].astype(object).where(houses.notna(), None).to_dict("records")
    changes = [
        *({name: None} for name in houses if name != "years"),
        {name: None for name in houses if name != "years"},
        {"town": "it's new", "grade": "unknown"},
        *({"area": area} for area in (-1e7, 0.0, 900.0, 1e12)),
        *({"sold": datetime(year, 2, 28, 23, 59, 59, 500)} for year in (1900, 1969, 2100)),
        {"years": 0.0},
    ]
    return rows + [row | change for row, change in zip(rows, changes, strict=False)]


@pytest.fixture(scope="session")
def fit_model(houses, tmp_path_factory):
    """Fits a Predictor of `houses`, once for each `target` and `overrides`."""
    rng = np.random.default_rng(1)
    signal = (
        np.log(houses["area"] / 90) * (1 + houses["garden"])
        + np.sin(houses['owner\'s "age"'].fillna(70) / 9) * np.log(houses["area"] / 90) * 2
        + houses["town"].str.len().fillna(0) / 20
        + houses["grade"].map({"low": -0.4, "middle": 0, "high": 0.4})
        + 0.5 * (houses["sold"].dt.month > 6)
        + 0.4 * (houses["sold"].dt.day_of_week > 4)
        + np.linspace(0.05, 0.4, 24)[houses["sold"].dt.hour] * rng.normal(size=len(houses))
    )
    targets = {
        "price": np.exp(signal / 2) * 1000,
        "count": rng.poisson(np.exp(signal / 2) * houses["years"]),
        "flag": signal > signal.median(),
        "band": pd.qcut(signal, 3, labels=["it's low", 'a "middle"', "high"]),
    }

    @cache
    def fit(target, overrides):
        path = tmp_path_factory.mktemp("houses") / "houses.csv"
        houses.assign(y=targets[target]).to_csv(path, index=False)
        table = ["data=table", f"data.path={path}", "data.target=y"]
        keys = ["data.ordinal={grade:[low,middle,high]}", "validation.folds=2", *overrides.split()]
        settings = build_plan(table + keys, ConfigSources.find(), False).jobs[0].build_settings()
        return run_experiment(settings, load_run_table(settings)).model

    return fit
