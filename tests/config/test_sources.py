"""A user's own config files, and Hydra's settings."""

import shutil
import sys

import pytest
from hydra.errors import MissingConfigException

from fitpath import InputError
from fitpath.config.errors import translate_config_errors
from fitpath.settings.defaults import PACKAGED_CONFIG_DIRECTORY


@pytest.mark.parametrize(
    ("option", "text", "expected"),
    [
        ("model/ridge", "lam: 3", {"model.name": "ridge", "model.lam": 3}),
        ("model/lasso", "lam: 3", {"model.name": "lasso", "model.lam": 3}),
        ("model/lasso", "# @package _global_\nmodel: {lam: 3}", {"model.name": "lasso"}),
        ("model/ridge", "defaults: [lasso, _self_]\nlam: 3", {"model.name": "lasso"}),
        ("training/adam", "lr: 0.5", {"training.lr": 0.5, "training.max_steps": 1000}),
        ("data/sine", "n_train: 30", {"data.n_train": 30, "data.seed": 7, "model.degree": 15}),
        ("data/table", "path: t.csv\ntarget: y", {"data.name": "table", "data.target": "y"}),
        ("model/ridge", "name: lasso", {"model.name": "lasso"}),
        ("validation/holdout", "size: 0.3", {"validation.name": "holdout", "validation.size": 0.3}),
        ("data/moons", "n_train: 30", {"data.name": "moons", "data.n_train": 30}),
        ("data/iris", "path: t.csv\ntarget: y", {"data.path": "t.csv"}),
    ],
)
def test_a_users_option_replaces_the_packaged_one(project, option, text, expected):
    project.write_file(f"conf/{option}.yaml", text)
    assert project.build_job(option.replace("/", "=")).params.items() >= expected.items()


def test_omitted_keys_are_those_of_the_packaged_option(project):
    expected = project.build_job("data=moons", "model=logistic", "model.lam=3").params
    project.write_file("conf/model/logistic.yaml", "lam: 3")
    assert project.build_job("data=moons", "model=logistic").params == expected
    assert expected["model.l1_ratio"] == 0


def test_the_working_directory_precedes_the_directory_of_train_py(project):
    checkout = shutil.copytree(PACKAGED_CONFIG_DIRECTORY, project.directory / "checkout/conf")
    project.write_file("checkout/conf/model/ridge.yaml", "lam: 2")
    assert project.build_job(project_directory=checkout).params["model.lam"] == 2
    project.write_file("conf/model/ridge.yaml", "lam: 3")
    assert project.build_job(project_directory=checkout).params["model.lam"] == 3


def test_a_users_primary_config_is_used(project):
    text = (PACKAGED_CONFIG_DIRECTORY / "config.yaml").read_text()
    project.write_file("conf/config.yaml", text.replace("n_jobs: 1", "n_jobs: 3"))
    assert project.build_plan().sweep.n_jobs == 3
    project.write_file("conf/config.yaml", "database: mysql")
    with pytest.raises(InputError, match=r"config\.yaml' has no data section"):
        project.build_plan()


def test_the_search_path_is_used_also_by_glob(project):
    project.write_file("conf/model/own_a.yaml", "defaults: [ridge, _self_]\nlam: 1")
    project.write_file("팀 (1)/model/own_b.yaml", "defaults: [ridge, _self_]\nlam: 2")
    search_path = f"hydra.searchpath=['file://{project.directory}/팀 (1)']"
    jobs = project.build_plan("model=glob(own_*)", search_path, multirun=True).jobs
    assert [job.params["model.lam"] for job in jobs] == [1, 2]
    names = [job.name for job in project.build_plan("model=glob(*)", multirun=True).jobs]
    assert {"own_a on sine", "lasso on sine"} <= set(names)

    text = (PACKAGED_CONFIG_DIRECTORY / "config.yaml").read_text()
    text = text.replace("\nhydra:\n", "\nhydra:\n  searchpath: ['file://팀 (1)']\n")
    primary = project.write_file("main.yaml", text)
    assert project.build_job("model=own_b", primary=primary).params["model.lam"] == 2


@pytest.mark.parametrize(
    ("text", "unquoted"),
    [
        ("data: {drop: [No, x]}", "No"),
        ("data: {drop: [010]}", "010"),
        ("data: {drop: [1.10]}", "1.10"),
        ("data: {target: 1e3}", "1e3"),
        ("data: {missing: [null]}", "null"),
        ("data: {ordinal: {time: [9:30, 10:30]}}", "9:30"),
        ("model: {class_weight: {Yes: 5}}", "Yes"),
        ("model: {interactions: [[x, off]]}", "off"),
    ],
)
def test_text_that_yaml_would_change_needs_quotes(project, text, unquoted):
    project.write_file("conf/experiment/own.yaml", f"# @package _global_\n{text}")
    with pytest.raises(InputError, match=f"own.yaml', line 2: .* in quotes: '{unquoted}'"):
        project.build_job(*project.table, "experiment=own")


def test_text_that_yaml_preserves_needs_no_quotes(project):
    text = "path: t.csv\ntarget: 2024\nheader: 1\ndrop: ['No', '010', -999, 1.5]"
    project.write_file("conf/data/own.yaml", text)
    data = project.build_job("data=own").build_settings().data
    assert (data.target, data.header, data.drop) == ("2024", "1", ["No", "010", "-999", "1.5"])


@pytest.mark.parametrize(
    ("arguments", "ignored_keys"),
    [
        ("hydra.job.chdir=false hydra.job.env_set.A=1", []),
        ("experiment=degree", []),
        ("hydra.run.dir=out hydra.verbose=true", ["hydra.run.dir", "hydra.verbose"]),
        ("hydra.mode=MULTIRUN hydra.sweep.dir=out", ["hydra.sweep.dir"]),
        ("+hydra.callbacks.own._target_=a.B", ["hydra.callbacks.own._target_"]),
        ("hydra/job_logging=stdout", ["hydra.job_logging"]),
    ],
)
def test_a_hydra_setting_without_effect_is_reported(project, arguments, ignored_keys):
    warnings = project.build_plan(*arguments.split()).warnings
    assert [message.split()[0] for message in warnings] == ignored_keys


def test_an_engine_applies_hydras_settings(project):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher", reason="needs the extra joblib")
    assert not project.build_plan("engine=joblib", "hydra.sweep.dir=out").warnings
    [message] = project.build_plan("hydra/launcher=joblib").warnings  # without -m
    assert message.startswith("hydra.launcher has no effect")


def test_ray_on_python_3_15_names_the_version_that_it_needs(monkeypatch):
    error = MissingConfigException("", "hydra/launcher/ray", ["basic"])
    monkeypatch.setattr(sys, "version_info", (3, 15, 0))
    with pytest.raises(InputError, match=r"needs Python 3\.14"), translate_config_errors():
        raise error
