"""Arguments and YAML files, up to the validated settings that they give."""

import pickle
import textwrap
from functools import partial

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fitpath import InputError
from fitpath.config.arguments import format_value
from fitpath.config.sources import ConfigSources
from fitpath.jobs.plan import build_plan
from fitpath.settings import (
    DataSettings,
    GeneratedSettings,
    ModelSettings,
    TableSettings,
    TrainingSettings,
)

TABLE = ("data=table", "data.path=t.csv", "data.target=y")


@pytest.fixture(autouse=True, scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("내 폴더 (1)")
    files = {
        "t.csv": "x,y\n1,2\n",
        "year=2024/data (1).csv": "x,y\n1,2\n",
        "plan_parts.py": """
            class Net:
                def __init__(self, n_inputs, n_outputs, hidden, max_depth=3): ...

            class Warehouse:
                def __init__(self, path, query): ...

            class Huber:
                def __init__(self, width): ...
            """,
        "conf/model/net.yaml": "_target_: plan_parts.Net\nhidden: 16\ndegree: 2\n",
        "conf/model/penalty/huber.yaml": "_target_: plan_parts.Huber\nwidth: 0.5\n",
        "conf/data/sales.yaml": "_target_: plan_parts.Warehouse\ntarget: y\npath: db\nquery: q\n",
        "conf/data/houses.yaml": "path: t.csv\ntarget: y\n",
        "conf/data/broken.yaml": "path: [\n",
    }
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(textwrap.dedent(text))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        patch.setenv("HOME", str(directory))
        patch.syspath_prepend(directory)
        yield directory


def plan_command(*arguments, multirun=False):
    return build_plan(arguments, ConfigSources.find(), multirun)


def build_settings(*arguments):
    return plan_command(*arguments).jobs[0].build_settings()


def test_defaults_are_those_of_the_dataclasses():
    result = build_settings()
    assert result.data == GeneratedSettings(name="sine", seed=7, n_train=60, n_test=400)
    assert result.model == ModelSettings(degree=15)
    assert build_settings("data=iris").data == DataSettings(name="iris")
    assert build_settings("data=moons").model.degree == 1
    assert build_settings("training=adam").training.max_steps == 1000


@pytest.mark.parametrize(
    "name",
    [
        *("가격", "café", "area(m2)", "price, USD", "[kg]", "a=b", "owner's", "#1 & 2", "x^2"),
        *("2024", "007", "1e3", "1_000", "null", "true", "nan", "range(km)", "{x}", "C:\\a\\b"),
    ],
)
def test_a_name_is_taken_as_typed(name):
    assert build_settings(*TABLE, f"data.target={name}").data.target == name


@given(st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1))
@example("${x}")
@example("\\${ '")
@example("???")
@pytest.mark.long
def test_any_formatted_name_is_parsed_back(name):
    assert build_settings(*TABLE, f"data.drop={format_value([name])}").data.drop == [name]


@pytest.mark.parametrize(
    ("argument", "names"),
    [
        ("[나이, 키 (cm),2024,007]", ["나이", "키 (cm)", "2024", "007"]),
        ("['a,b',owner's,f(x,y)]", ["a,b", "owner's", "f(x,y)"]),
        ("id", ["id"]),
        ("a,b", ["a", "b"]),
        ("[]", []),
    ],
)
def test_a_list_of_names_is_taken_as_typed(argument, names):
    assert build_settings(*TABLE, f"data.drop={argument}").data.drop == names


def test_other_values_are_taken_as_typed(directory):
    result = build_settings(
        *TABLE,
        "data.path=~/year=2024/data (1).csv",
        "data.separator=,",
        "data.skip_lines=[3,4]",
        "model.interactions=[[시간,2024]]",
        "model.lam=[0.1,1]",
        "model.threshold=10%",
        "model.class_weight={예:5,no:1}",
    )
    assert result.data.path == str(directory / "year=2024/data (1).csv")
    assert (result.data.separator, result.data.skip_lines) == (",", [3, 4])
    assert result.model.interactions == [["시간", "2024"]]
    assert (result.model.lam, result.model.threshold) == ([0.1, 1], "10%")
    assert result.model.class_weight == {"예": 5, "no": 1}
    assert build_settings(*TABLE, "data.target='a b'").data.target == "a b"


def test_a_sweep_takes_names_as_typed():
    jobs = plan_command(
        *TABLE, "data.target=가격,007", "data.drop=[키],[a (b),c]", multirun=True
    ).jobs
    assert [(job.build_settings().data.target, job.build_settings().data.drop) for job in jobs] == [
        (target, drop) for target in ("가격", "007") for drop in (["키"], ["a (b)", "c"])
    ]


def test_a_job_is_named_as_its_values_were_typed():
    jobs = plan_command(*TABLE, "data.log=[],[y,x]", multirun=True).jobs
    assert [job.name for job in jobs] == ["ridge for y on t, log=[]", "ridge for y on t, log=[y,x]"]


@pytest.mark.long
def test_each_point_of_a_grid_equals_its_own_composition():
    swept = ("data=sine,moons", "model=ridge,lasso", "model.lam=1,[2,3]", "data.seed=range(2)")
    jobs = plan_command(*swept, "validation.seed=${data.seed}", multirun=True).jobs
    assert len(jobs) == 16
    for job in jobs:
        alone = [f"{key}={value}" for key, value in job.labels.items()]
        assert job.config == plan_command(*alone, "validation.seed=${data.seed}").jobs[0].config


def test_a_preset_sweeps_by_itself_and_can_be_narrowed():
    assert len(plan_command("experiment=ridge").jobs) == 10
    assert len(plan_command("experiment=ridge", "model.lam=1,2").jobs) == 2
    assert len(plan_command("experiment=ridge,sparsity", multirun=True).jobs) == 22


def test_identity_depends_on_used_keys_data_and_code(directory):
    def compute_identity(*arguments):
        job = plan_command(*arguments).jobs[0]
        return job.compute_identity(job.compute_data_digest({}))

    assert compute_identity("model.lam=1") == compute_identity(
        "model.lam=1.0", "model.n_estimators=3"
    )
    assert compute_identity("model.lam=1") != compute_identity("model.lam=2")
    before = compute_identity(*TABLE)
    assert before == compute_identity(*TABLE, "data.path=year=2024/data (1).csv")
    (directory / "t.csv").write_text("x,y\n1,3\n")
    assert before != compute_identity(*TABLE)
    before = compute_identity("model=net", "training=adam")
    with (directory / "plan_parts.py").open("a") as source:
        source.write("# edited\n")
    assert before != compute_identity("model=net", "training=adam")


def test_a_flat_file_describes_a_users_model():
    job = plan_command("model=net", "training=adam", "model.hidden=32", "model.max_depth=5").jobs[0]
    model = pickle.loads(pickle.dumps(job)).build_settings().model
    assert (model.name, model.degree, type(model.module)) == ("Net", 2, partial)
    assert model.module.keywords == {"hidden": 32, "max_depth": 5}
    assert (job.params["model.hidden"], job.params["model.max_depth"]) == (32, 5)


def test_a_flat_file_describes_a_users_data():
    data = build_settings("data=sales", "data.query=r", "data.drop=id").data
    assert isinstance(data, TableSettings)
    assert (data.target, data.drop, data.path) == ("y", ["id"], "")
    assert data.source.keywords == {"path": "db", "query": "r"}
    assert build_settings("data=houses", "data.test_size=0").data.target == "y"


def test_components_are_chosen_by_file_or_by_class():
    learner = build_settings(
        "model=adaboost", "model.learner=svc", "model.learner.tol=0.1"
    ).model.learner
    assert learner().get_params().items() >= {"C": 0.2, "gamma": 0.6, "tol": 0.1}.items()
    penalty = build_settings("model.penalty=huber", "model.lam=1", "training=adam").model.penalty
    assert penalty.keywords == {"width": 0.5}
    sgd = ("training.optimizer._target_=torch.optim.SGD", "training.optimizer.momentum=0.9")
    optimizer = build_settings("training=adam", *sgd).training.optimizer
    assert (optimizer.func.__name__, optimizer.keywords) == ("SGD", {"momentum": 0.9})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.lamda=1", "no key model.lamda. Did you mean 'model.lam'"),
        ("+model.lamda=1", "no key model.lamda"),
        ("lam=1", "Did you mean 'model.lam'"),
        ("model.lr=1", "Did you mean 'training.lr'"),
        ("training.epochs=1", "Did you mean 'training.max_steps'"),
        ("validaton.folds=3", "Did you mean 'validation.folds'"),
        ("training.verbose=1", "Choose from: name, lr, momentum"),
        ("model=[ridge,lasso]", "write -m model=ridge,lasso"),
        ("-m model=[ridge,lasso]", "write -m model=ridge,lasso"),
        ("model.degree=[1,2]", "write -m model.degree=1,2"),
        ("data=t.csv", "data=table data.path=t.csv data.target="),
        ("data=old/t.csv", "data=table data.path=old/t.csv data.target="),
        ("t.csv", "data=table data.path=t.csv data.target="),
        ("data.target=Sale price", "Cannot read 'price'.* Quote"),
        ("experiment.name=houses", "Did you mean 'tracking.experiment'"),
        ("experiment=houses", "tracking.experiment=houses"),
        ("modle=lasso", "Did you mean 'model'"),
        ("model=laso", "Did you mean 'lasso'"),
        ("lasso", "write key=value"),
        ("model.degree=2.5", "model.degree must be an integer, not 2.5"),
        ("model.degree=null", "model.degree must be an integer"),
        ("model.center=maybe", "model.center must be true or false"),
        ("model.lam=-1", "model.lam must be"),
        ("model.lam=1,2", "add -m"),
        ("model.degree=range(a,b,c,d)", "range"),
        ("data.path=t.csv", "not a key of data=sine, but of data=table"),
        ("data=table", "data.path=houses.csv"),
        ("data=table data.path=tt.csv data.target=y", "no file .* Did you mean 't.csv'"),
        ("data=broken", "broken.yaml"),
        ("model=net training=adam model.hiden=3", "Did you mean 'hidden'"),
        ("model=net training=adam model._target_=nowhere.Net", "No module named 'nowhere'"),
        ("model.learner.C=1", "model.learner needs a class"),
        ("model.learner=svm", "Did you mean 'svc'"),
        ("sweep.n_jobs=0", "sweep.n_jobs must be"),
        ("-m model.lam=1,-1", "model.lam must be"),
        ("-m model.degree=range(3,1)", "has no values"),
        ("-m model.lam=interval(0,1)", "hydra/sweeper=optuna"),
        ("-m model.degree=range(1000) model.lam=range(1000)", "1,000,000 jobs.*sweep.max_jobs"),
        ("-m data.seed=range(1000000000000)", "1,000,000,000,000 jobs"),
        ("-m model.degree=1,2,3 sweep.max_jobs=2", "3 jobs, and sweep.max_jobs=2"),
        ("model.class_weight={a:1,a:2}", "the key 'a' twice"),
        ("model.class_weight={a}", "expected {NAME:VALUE"),
        ("hydra.searchpath=[file://absent]", "no directory"),
        ("-m model.lam=1,2 hydra.job.env_set.LAM=${model.lam}", "cannot vary hydra.job.env_set"),
        ("-m tracking.experiment=a,b", "cannot vary"),
    ],
)
def test_invalid_arguments_raise_a_short_error(arguments, message):
    with pytest.raises(InputError, match=message) as caught:
        plan_command(*arguments.removeprefix("-m").split(), multirun=arguments.startswith("-m"))
    assert len(str(caught.value)) < 400


@pytest.mark.parametrize(
    ("group", "settings"),
    [
        ("model", ModelSettings("gbm")),
        ("model", ModelSettings("logistic")),
        ("training", TrainingSettings("adam")),
        ("data", GeneratedSettings("hastie")),
    ],
)
def test_a_settings_class_has_the_defaults_of_its_named_option(group, settings):
    assert getattr(build_settings("data=iris", f"{group}={settings.name}"), group) == settings
