"""The export's own check, its refusals, and the command."""

import json
import re
import subprocess
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fitpath import InputError
from fitpath.cli.export import run_command
from fitpath.export import check, description, sql
from fitpath.export.checked import export_python, export_sql
from fitpath.export.sql import SqlOptions
from fitpath.inference.predictor import Predictor

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests" / "stored" / "models" / "format2"
RIDGE = "price", "model=ridge model.degree=1"
EXPORTERS = [export_python, lambda model: export_sql(model, SqlOptions("postgres"))]


def rename_columns(model, *names):
    renamed = [replace(c, name=name) for c, name in zip(model.columns, names, strict=False)]
    return replace(model, columns=(*renamed, *model.columns[len(names) :]))


def test_the_generated_rows_cover_levels_gaps_and_both_sides_of_the_range(fit_model, houses):
    rows = pd.DataFrame(check.generate_rows(fit_model(*RIDGE)))
    assert rows.isna().any().all()
    assert set(rows["town"].dropna()) > set(houses["town"].dropna())
    for name in ("area", "sold"):
        assert rows[name].min() < houses[name].min() and rows[name].max() > houses[name].max()
        assert rows[name].between(houses[name].min(), houses[name].max()).mean() > 0.5


@pytest.mark.parametrize("export", EXPORTERS)
def test_an_export_that_disagrees_is_refused(fit_model, monkeypatch, export):
    model = fit_model(*RIDGE)
    assert export(model).largest_difference < 1e-12
    with monkeypatch.context() as patch:
        patch.setattr(description, "_invert_transform", lambda _, value: value * (1 + 1e-8))
        with pytest.raises(InputError, match=r"disagrees .* nothing was written.*'prediction'"):
            export(model)
    monkeypatch.setattr(description, "describe_outside_cells", lambda *_: [])
    with pytest.raises(InputError, match=r"disagrees .*'outside_range'"):
        export(model)


@pytest.mark.parametrize("export", EXPORTERS)
@pytest.mark.parametrize(
    ("name", "reason"), [("module", "stored_net:Net is your own"), ("svc", "weak learner is SVC")]
)
def test_a_users_model_is_refused_by_name(monkeypatch, export, name, reason):
    monkeypatch.syspath_prepend(STORED / name)
    with pytest.raises(InputError, match=f"cannot be exported: .*{reason}"):
        export(Predictor.load(STORED / name))


@pytest.mark.parametrize(
    ("limit", "value", "reason"),
    [
        ("MAX_SPLITS", 10, r"have \d+ splits, and the limit is 10"),
        ("MAX_TREE_DEPTH", 1, r"have \d+ levels, and the limit is 1"),
        ("MAX_COLUMNS", {"sqlite": 2}, r"needs \d+ columns at once, and the limit for sqlite is 2"),
    ],
)
def test_a_model_that_is_too_large_for_sql_is_refused(monkeypatch, limit, value, reason):
    monkeypatch.setattr(sql, limit, value)
    with pytest.raises(InputError, match=rf"too large for SQL: .*{reason}\. Export it as Python"):
        export_sql(Predictor.load(STORED / "r2"), SqlOptions())


def test_names_that_a_dialect_confuses_are_refused(fit_model):
    model = fit_model(*RIDGE)
    for names, refusing, accepting in [
        (("size", "Size"), "duckdb", "postgres"),
        (("é" * 32 + "a", "é" * 32 + "b"), "postgres", "sqlite"),
    ]:
        renamed = rename_columns(model, *names)
        assert names[1] in export_sql(renamed, SqlOptions(accepting)).source
        with pytest.raises(InputError, match=f"would have the same name in {refusing}"):
            export_sql(renamed, SqlOptions(refusing))
    with pytest.raises(InputError, match="'prediction' and 'prediction'"):
        export_sql(model, SqlOptions(kept_columns=["prediction"]))


@pytest.mark.parametrize("table", ['my "new".rows; --', "stage0"])
def test_names_and_classes_stay_text(engine, fit_model, new_rows, table):
    original = fit_model("flag", "model=logistic model.degree=1 model.threshold=0.2")
    model = rename_columns(original, '"""\'\\ -- */\n{0}%s?', "v0_text")
    model = replace(model, classes=("it's\r\nno", '"yes" \\'))
    aliases = {old.name: new.name for old, new in zip(original.columns, model.columns, strict=True)}
    rows = [
        {aliases.get(name, name): cell for name, cell in row.items()} | {"the 'id'": index}
        for index, row in enumerate(new_rows[:20])
    ]
    expected = pd.DataFrame(check.predict_rows(original, new_rows[:20]))
    expected.columns = ["prediction", *(f"probability_{c}" for c in model.classes), "outside_range"]
    expected["prediction"] = np.take(model.classes, expected["prediction"].astype(int))
    if engine.name == "python":
        actual = pd.DataFrame(check.run_python(export_python(model).source, rows))
    else:
        schema = "public" if engine.name == "postgres" else "main"
        engine.load_rows(rows, table)
        options = SqlOptions(engine.name, table, schema, ["the 'id'"])
        actual = engine.run_query(export_sql(model, options).source)
        actual = actual.sort_values("the 'id'", ignore_index=True)
        assert list(actual.pop("the 'id'")) == list(range(20))
    engine.assert_equal(actual, expected)


@pytest.mark.parametrize(
    ("output", "table", "message"),
    [
        ("model.csv", None, "must end in .py or .sql"),
        ("absent/model.py", None, "a directory that exists"),
        ("model.py", "rows", "--table applies to SQL"),
    ],
)
def test_bad_arguments_are_refused(tmp_path, output, table, message):
    options = Namespace(output=tmp_path / output, table=table, dialect=None, schema=None, keep=None)
    with pytest.raises(InputError, match=message):
        run_command(options)


def test_the_command_writes_a_module_that_runs_without_fitpath(bench, houses):
    houses.assign(y=houses["area"] > 90).to_csv(bench.directory / "houses.csv", index=False)
    table = "data=table", "data.path=houses.csv", "data.target=y", "model=logistic"
    run = bench.train(*table, "model.degree=1", "model.lam=10")
    output = bench.run("export", run.info.run_id, "-o", "model.py", "--threshold", "0.8").stdout
    assert "Checked on 300 generated rows" in output
    script = """
        import csv, json, runpy
        with open("houses.csv", encoding="utf-8", newline="") as file:
            print(json.dumps(runpy.run_path("model.py")["predict"](csv.DictReader(file))))
    """
    command = [sys.executable, "-S", "-I", bench.write_file("score.py", script)]
    scored = pd.DataFrame(json.loads(subprocess.check_output(command, cwd=bench.directory)))
    positive = scored.filter(like="probability_").iloc[:, 1]
    assert positive.between(0.5, 0.8).any() and positive.corr(houses["area"]) > 0.7
    assert scored["prediction"].astype(str).eq("True").equals(positive >= 0.8)


@pytest.mark.slow
def test_the_manuals_forecast_in_postgres(bench, public_data, postgres_uri, postgres_directory):
    (script,) = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/deploying.md").read_text(), re.DOTALL)
    (bench.directory / "seoul_bike.csv").symlink_to(public_data / "real" / "seoul_bike.csv")
    env = {"DATABASE_URL": postgres_uri, "PATH": f"{bench.env['PATH']}:{postgres_directory}"}
    subprocess.run(["bash", "-ec", script], cwd=bench.directory, env=bench.env | env, check=True)
    forecast = pd.read_csv(bench.directory / "forecast.csv", true_values=["t"], false_values=["f"])
    forecast = forecast.sort_values(["Date", "Hour"], ignore_index=True)
    expected = pd.read_csv(bench.directory / "expected.csv")
    names = ["Hour", "prediction", "lower", "upper", "outside_range"]
    assert len(forecast) == 8760
    pd.testing.assert_frame_equal(forecast[names], expected[names], rtol=0, atol=1e-9)
