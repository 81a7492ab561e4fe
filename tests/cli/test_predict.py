"""The saved model gives the logged score again, by every route."""

import json
import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from fitpath import InputError
from fitpath.tracking.model_lookup import download_model
from fitpath.tracking.store import TrackingStore

LONG_NAME = "n" * 7000


def generate_houses(rows, seed):
    rng = np.random.default_rng(seed)
    area, code = rng.integers(20, 200, rows), rng.choice(["007", "07", "x"], rows)
    price = 3 * area + 100 * (code == "007") + rng.normal(0, 5, rows)
    return pd.DataFrame({"면적 (m2)": area, "code": code, "가격": price, "prediction": "mine"})


@pytest.fixture(scope="module")
def trained_model(make_bench):
    bench = make_bench()
    generate_houses(80, 0).to_csv(bench.directory / "집 (1).csv", index=False)
    (test := generate_houses(30, 1)).to_csv(bench.directory / "test.csv", index=False)
    run = bench.train(
        *("data=table", "data.path=집 (1).csv", "data.target=가격", "data.test_path=test.csv"),
        *("data.drop=prediction", f"data.missing=[{LONG_NAME}]", "tracking.experiment=2024"),
    )
    return bench, run, test


@pytest.fixture
def mlflow(trained_model, monkeypatch):
    import mlflow

    monkeypatch.setenv("MLFLOW_TRACKING_URI", trained_model[0].uri)
    return mlflow


def assert_logged_score(predictions, trained_model):
    _, run, test = trained_model
    rmse = np.sqrt(np.mean((np.asarray(predictions) - test["가격"]) ** 2))
    assert rmse == pytest.approx(run.data.metrics["test_rmse"], rel=1e-12)


def test_a_long_parameter_is_whole_in_the_config(trained_model):
    bench, run, _ = trained_model
    assert run.data.params["data.path"] == "집 (1).csv"
    assert LONG_NAME in bench.get_artifact_path(run, "config.yaml").read_text()


def test_predict_keeps_the_input_columns(trained_model):
    bench, run, test = trained_model
    output = bench.run("predict", run.info.run_id, "test.csv", "-o", "out.csv")
    predictions = pd.read_csv(bench.directory / "out.csv", dtype={"code": str})
    assert list(predictions) == [
        *("면적 (m2)", "code", "가격", "prediction_input"),
        *("prediction", "lower", "upper", "outside_range"),
    ]
    assert list(predictions["code"]) == list(test["code"]) and set(
        predictions["prediction_input"]
    ) == {"mine"}
    assert "prediction_input" in output.stdout
    assert_logged_score(predictions["prediction"], trained_model)


def test_explain_adds_effects_that_sum_to_the_prediction(trained_model, mlflow):
    bench, run, test = trained_model
    test.assign(effect_code="mine").to_csv(bench.directory / "named.csv", index=False)
    output = bench.run("predict", run.info.run_id, "named.csv", "--explain", "-o", "explained.csv")
    assert "sum to the prediction" in output.stdout
    rows = pd.read_csv(bench.directory / "explained.csv")
    names = ["effect_base", "effect_면적 (m2)", "effect_code"]
    assert list(rows)[-3:] == names and set(rows["effect_code_input"]) == {"mine"}
    assert_logged_score(rows[names].sum(axis=1), trained_model)
    model = mlflow.pyfunc.load_model(f"runs:/{run.info.run_id}/model")
    np.testing.assert_allclose(model.predict(test, params={"explain": True})[names], rows[names])


@pytest.mark.long
def test_predict_appends_only_rows_to_standard_output(trained_model, monkeypatch):
    bench, _, test = trained_model
    path = bench.write_file("all.csv", "earlier line\n")
    monkeypatch.setattr(bench, "command_prefix", ["sh", "-c", '"$@" >> all.csv', "sh"])
    assert "Wrote 30 " in bench.run("predict", "2024", "test.csv", "-o", "/dev/stdout").stderr
    lines = path.read_text().splitlines()
    assert lines[0] == "earlier line" and len(lines) == 2 + len(test)
    assert_logged_score(pd.read_csv(path, skiprows=1)["prediction"], trained_model)


def test_predict_keeps_a_file_until_it_finishes_and_then_its_mode(trained_model):
    bench, _, test = trained_model
    path = bench.write_file("private/out.csv", "earlier content")
    path.chmod(0o600)
    pd.concat([test] * 50_000).to_parquet(bench.directory / "large.parquet", index=False)
    process = bench.start("predict", "2024", "large.parquet", "-o", path)
    bench.wait_until(lambda: len(list(path.parent.iterdir())) > 1, process)
    os.killpg(process.pid, signal.SIGHUP)
    assert process.wait() == 128 + signal.SIGHUP
    assert list(path.parent.iterdir()) == [path] and path.read_text() == "earlier content"
    bench.run("predict", "2024", "test.csv", "-o", path)
    assert len(pd.read_csv(path)) == len(test) and path.stat().st_mode & 0o777 == 0o600


def test_predict_refuses_to_overwrite_its_input(trained_model):
    bench, run, _ = trained_model
    (bench.directory / "link.csv").symlink_to("test.csv")
    output = bench.run(
        "predict", run.info.run_id, "test.csv", "-o", "link.csv", expect_failure=True
    )
    assert "would overwrite the input" in output.stderr


def test_predict_notices_swapped_arguments(trained_model):
    output = trained_model[0].run("predict", "test.csv", "2024", expect_failure=True)
    assert "fitpath predict 2024 test.csv" in output.stderr


def test_predict_advises_its_own_flags(trained_model):
    bench = trained_model[0]
    bench.write_file("typo.csv", "면적 (m2),code\n50,07\n6o,07\n70,x\n")
    message = bench.run("predict", "2024", "typo.csv", expect_failure=True).stderr
    assert "--skip-lines 3" in message and "data." not in message
    assert "Wrote 2 " in bench.run("predict", "2024", "typo.csv", "--skip-lines", 3).stdout


@pytest.mark.long
def test_predict_says_which_lines_it_left_out_even_on_an_ascii_terminal(trained_model):
    bench = trained_model[0]
    bench.write_file("합계.csv", "면적 (m2),code\n50,07\n면적 (m2),code\n70,07\n")
    output = bench.run("predict", "2024", "합계.csv", env={"PYTHONIOENCODING": "ascii"})
    assert "Wrote 2 " in output.stdout and "line 3" in output.stdout


def test_predict_names_a_missing_column_and_writes_nothing(trained_model):
    bench = trained_model[0]
    bench.write_file("short.csv", "code,other\n07,1\n")
    output = bench.run("predict", "2024", "short.csv", expect_failure=True)
    assert "면적 (m2)" in output.stderr and "Traceback" not in output.stderr
    assert not (bench.directory / "short-predictions.csv").exists()


def test_predict_names_the_columns_that_are_unlike_training(trained_model):
    bench = trained_model[0]
    bench.write_file("gaps.csv", "면적 (m2),code\n,07\n,new\n50,07\n")
    assert "면적 (m2) (2), code (1)." in bench.run("predict", "2024", "gaps.csv").stdout
    flags = pd.read_csv(bench.directory / "gaps-predictions.csv")["outside_range"]
    assert flags.tolist() == [True, True, False]


def test_predict_names_a_column_that_was_rarely_missing_and_now_always_is(bench):
    table = generate_houses(300, 0).drop(columns="prediction")
    table["면적 (m2)"] = table["면적 (m2)"].mask(table.index < 3)
    table.to_csv(bench.directory / "train.csv", index=False)
    table[:20].assign(**{"면적 (m2)": None}).to_csv(bench.directory / "new.csv", index=False)
    run_id = bench.run("train", "data=table", "data.path=train.csv", "data.target=가격").run_id
    assert "면적 (m2) (20)" in bench.run("predict", run_id, "new.csv").stdout
    assert pd.read_csv(bench.directory / "new-predictions.csv")["outside_range"].all()


def test_pyfunc_takes_rows_as_they_come(trained_model, mlflow):
    _, run, test = trained_model
    model = mlflow.pyfunc.load_model(f"runs:/{run.info.run_id}/model")
    assert model.metadata.metadata["input_columns"] == ["면적 (m2)", "code"]
    assert_logged_score(model.predict(test), trained_model)
    assert_logged_score(model.get_raw_model().predict(test), trained_model)
    assert_logged_score(
        model.predict(test.astype({"면적 (m2)": float}).iloc[:, ::-1]), trained_model
    )
    unseen_rows = pd.DataFrame({"code": ["new", None], "면적 (m2)": [np.nan, 1e6]})
    details = model.predict(unseen_rows, params={"details": True})
    assert np.isfinite(details["prediction"]).all() and details["outside_range"][1]


def test_pyfunc_takes_every_input_format_of_a_server(trained_model, mlflow):
    from mlflow.pyfunc.scoring_server import invocations

    model = mlflow.pyfunc.load_model(f"runs:/{trained_model[1].info.run_id}/model")
    columns = {"code": ["007", "07", None, "x"], "면적 (m2)": [50, 60.5, "1,200", None]}
    frame = pd.DataFrame(columns)
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    expected = model.predict(frame.assign(**{"면적 (m2)": [50, 60.5, 1200, np.nan]}))

    def post(body, content_type="application/json"):
        body = body if isinstance(body, str) else json.dumps(body)
        response = invocations(body, content_type, model, model.metadata.get_input_schema())
        return json.loads(response.response)["predictions"]

    split = {"columns": list(columns), "data": [list(row.values()) for row in records]}
    for predictions in (
        *map(model.predict, (frame, records, columns)),
        *(post({key: records}) for key in ("dataframe_records", "instances", "inputs")),
        post({"dataframe_split": split}),
        post({"inputs": columns}),
        post(frame.to_csv(index=False), "text/csv"),
    ):
        np.testing.assert_allclose(predictions, expected, rtol=1e-12)
    for record, value in zip(records, expected, strict=True):
        assert [*model.predict(record), *post({"inputs": record})] == pytest.approx([value] * 2)
    with pytest.raises(ValueError, match="lack a column that the model needs: 'code'"):
        model.predict(frame.drop(columns="code"))
    with pytest.raises(ValueError, match="must be a data frame"):
        model.predict("007")


def test_a_registered_model_outlives_its_run(trained_model, mlflow, tmp_path):
    mlflow.register_model(f"runs:/{trained_model[1].info.run_id}/model", "houses")
    assert_logged_score(
        mlflow.pyfunc.load_model("models:/houses/1").predict(trained_model[2]), trained_model
    )
    store, run_id = TrackingStore.resolve(trained_model[0].uri), trained_model[1].info.run_id
    mlflow.MlflowClient().set_registered_model_alias("houses", "live", "1")
    model_id = trained_model[1].outputs.model_outputs[0].model_id
    names = ("models:/houses/1", "models:/houses@live", f"models:/{model_id}")
    assert download_model(store, f"runs:/{run_id}/model", tmp_path).run_id == run_id
    store.client.delete_run(run_id)
    try:
        for index, name in enumerate(names):
            model = download_model(store, name, tmp_path / str(index))
            assert (model.run_id, model.description) == (run_id, name)
            assert f"model_id: {model_id}" in (model.directory / "MLmodel").read_text()
    finally:
        store.client.restore_run(run_id)
    for name in ("models:/houses/2", "models:/m-0"):
        with pytest.raises(InputError, match=f"There is no model {name}"):
            download_model(store, name, tmp_path)


@pytest.mark.long
def test_pyfunc_needs_neither_fitpath_nor_pickle(trained_model):
    bench, run, _ = trained_model
    script = f"""
import json, sys
sys.modules["fitpath"] = None
import mlflow, pandas
uri = "runs:/{run.info.run_id}/model"
assert "fitpath" not in open(mlflow.pyfunc.get_model_dependencies(uri)).read()
rows = pandas.read_csv("test.csv", dtype={{"code": str}})
print(json.dumps(mlflow.pyfunc.load_model(uri).predict(rows).tolist()))
"""
    env = bench.env | {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_ALLOW_PICKLE_DESERIALIZATION": "false",
    }
    stdout = subprocess.check_output([sys.executable, "-c", script], cwd=bench.directory, env=env)
    assert_logged_score(json.loads(stdout), trained_model)


@pytest.mark.slow
def test_serving(trained_model, free_port):
    import requests

    bench, run, test = trained_model
    uri = f"runs:/{run.info.run_id}/model"
    arguments = (
        "models",
        "serve",
        "-m",
        uri,
        "--env-manager=local",
        "-h",
        "127.0.0.1",
        "-p",
        free_port,
    )
    server = bench.start(*arguments, program="mlflow")
    bench.wait_until(lambda: socket.socket().connect_ex(("127.0.0.1", free_port)) == 0, server)
    url = f"http://127.0.0.1:{free_port}/invocations"
    response = requests.post(url, json={"dataframe_records": test.to_dict("records")}).json()
    assert_logged_score(response["predictions"], trained_model)
    rows = [{"면적 (m2)": None, "code": "new"}, {"면적 (m2)": 50.5, "code": None}]
    response = requests.post(url, json={"dataframe_records": rows, "params": {"details": True}})
    assert [row["lower"] < row["upper"] for row in response.json()["predictions"]] == [True, True]


def test_a_threshold_from_costs_can_be_overridden(bench):
    costs = "model.costs={false_negative:9,false_positive:1}"
    run = bench.train("data=moons", "model=logistic", "model.degree=1", "training=exact", costs)
    pd.DataFrame({"x1": 0.5, "x2": np.linspace(-1, 1.5, 50)}).to_csv(bench.directory / "new.csv")
    for threshold, flags in (run.data.metrics["threshold"], ()), (0.8, ("--threshold", "0.8")):
        bench.run("predict", run.info.run_id, "new.csv", "-o", "out.csv", *flags)
        rows = pd.read_csv(bench.directory / "out.csv")
        assert (rows["prediction"] == (rows["probability_1"] >= threshold)).all()
        assert 0 < rows["prediction"].mean() < 1
    assert run.data.metrics["threshold"] < 0.5
