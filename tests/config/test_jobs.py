"""A job's mappings, name, identity and logged config."""

import pytest

from fitpath import InputError
from fitpath.config.arguments import format_value
from fitpath.jobs import digests

NAMES = ["예", "Sale price", "1e3", "007", "null", "token", "a,b", "10:30", "owner's", "(0,10]"]


def test_a_mapping_takes_names_as_typed(project):
    weights = {name: index + 0.5 for index, name in enumerate(NAMES)}
    typed = ", ".join(f"{name}:{weight}" for name, weight in weights.items())
    job = project.build_job(
        *project.table,
        "model=logistic",
        f"model.class_weight={{{typed}}}",
        "data.ordinal={등급 (A):[낮음,very high,1e3,'a,b',10:30],'x:}':sorted}",
    )
    assert job.build_settings().model.class_weight == job.params["model.class_weight"] == weights
    levels = ["낮음", "very high", "1e3", "a,b", "10:30"]
    assert job.build_settings().data.ordinal == {"등급 (A)": levels, "x:}": "sorted"}


@pytest.mark.parametrize("sweep", ["{},{}", "choice({},{})"])
def test_a_mapping_can_be_swept(project, sweep):
    argument = "model.class_weight=" + sweep.format("balanced", "{예 1:5,no:1}")
    jobs = project.build_plan("data=moons", "model=logistic", argument, multirun=True).jobs
    assert [job.params["model.class_weight"] for job in jobs] == ["balanced", {"예 1": 5, "no": 1}]
    assert jobs[1].name == "logistic on moons, class_weight={예 1:5,no:1}"


def test_python_text_survives_the_overrides_and_the_logged_config(project):
    names = [*NAMES, "${x}", "\\${x", "???", "a\\", "{", "]", "'", '"', " No ", "No", "", "x\ny"]
    values = {"data.drop": names, "data.ordinal": dict.fromkeys(names, names), "data.target": "???"}
    arguments = [f"{key}={format_value(value)}" for key, value in values.items()]
    job = project.build_job(*project.table, *arguments)
    assert job.params.items() >= values.items()
    logged = project.write_file("config.yaml", job.format_yaml("fitpath"))
    repeated = project.build_plan(primary=logged)
    assert repeated.jobs[0].absolute_config == job.absolute_config
    assert repeated.jobs[0].name == job.name and not repeated.warnings


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("model.degree=15 model.n_estimators=3", "ridge on sine"),
        ("model.degree=9 model.lam=0.1", "ridge on sine, degree=9 lam=0.1"),
        ("training=adam validation.folds=3", "ridge on sine, training=adam folds=3"),
        ("data=iris model=logistic data.seed=1", "logistic on iris, data.seed=1"),
        ("data=table data.path=t.csv data.target=y data.log=y", "ridge for y on t, log=[y]"),
    ],
)
def test_a_name_shows_the_model_the_target_and_the_changed_keys(project, arguments, expected):
    assert project.build_job(*arguments.split()).name == expected


def test_a_name_shows_the_keys_that_a_users_file_changes(project):
    project.write_file("conf/model/ridge.yaml", "lam: 3\ndegree: 2")
    assert project.build_job().name == "ridge on sine, degree=2 lam=3"


def test_a_library_upgrade_changes_the_identity(project, monkeypatch):
    def compute_identity():
        digests._get_library_versions.cache_clear()
        return job.compute_identity("")

    job = project.build_job()
    before = compute_identity()
    with monkeypatch.context() as patch:
        project.write_file("site/numpy-99.dist-info/METADATA", "Name: numpy\nVersion: 99\n")
        patch.syspath_prepend(project.directory / "site")
        upgraded = compute_identity()
    assert upgraded != before == compute_identity()


def test_a_logged_config_asks_for_the_query_that_was_removed(project):
    path = "data.path=http://127.0.0.1/x.csv?year=2023"
    text = project.build_job(*project.table, path).format_yaml("fitpath")
    assert "2023" not in text
    logged = project.write_file("config.yaml", text)
    with pytest.raises(InputError, match=r"The query of data\.path was removed"):
        project.build_job(primary=logged)
    assert project.build_job(path, primary=logged).config["data"]["path"].endswith("?year=2023")


def test_a_logged_config_asks_for_a_masked_secret(project):
    project.write_file("warehouse.py", "class Source:\n    def __init__(self, token): ...")
    project.write_file("conf/data/own.yaml", "_target_: warehouse.Source\ntarget: y\ntoken: s3cret")
    job = project.build_job("data=own")
    assert "s3cret" not in job.format_yaml("fitpath") + job.name
    with pytest.raises(InputError, match=r"data\.token was masked"):
        project.build_job(primary=project.write_file("config.yaml", job.format_yaml("fitpath")))


def test_python_text_reaches_a_users_class_unchanged(project):
    project.write_file("database.py", "class Source:\n    def __init__(self, query): ...")
    project.write_file("conf/data/own.yaml", "_target_: database.Source\ntarget: y")
    job = project.build_job("data=own", f"data.query={format_value('select ${x}')}")
    assert job.build_settings().data.source.keywords == {"query": "select ${x}"}
