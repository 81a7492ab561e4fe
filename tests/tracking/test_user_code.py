"""A user's class is bundled with the model, pinned as a requirement, or refused."""

import importlib
import json
import shutil
import sys

import numpy as np
import pytest
import torch

import fitpath
from fitpath.tracking import user_code

LAYERS = "import torch\nLinear = torch.nn.Linear\n"
NETWORK = """
    import torch, tqdm
    from bundled_layers import Linear

    class Net(torch.nn.Sequential):
        def __init__(self, n_inputs, n_outputs):
            super().__init__(Linear(n_inputs, n_outputs))
"""
LEARNER = """
    from sklearn.linear_model import Ridge

    class Learner(Ridge):
        pass
"""
LOAD_SCRIPT = """
    import sys
    sys.modules["fitpath"] = None
    import mlflow, pandas
    for run_id in sys.argv[1:]:
        model = mlflow.pyfunc.load_model(f"runs:/{run_id}/model")
        print(model.predict(pandas.DataFrame({"x": [0.25]}))[0])
"""
TRAINING = ("training=adam", "training.max_steps=5", "validation=holdout", "model.degree=1")


@pytest.fixture
def install(bench, monkeypatch):
    """Writes a package and its metadata as an installer would, and puts them on sys.path."""
    site = bench.directory / "site"

    def install_package(name, source, editable=False, origin=None, installer="pip"):
        source_directory = "source" if editable else "site"
        bench.write_file(f"{source_directory}/{name}/__init__.py", source)
        metadata = {
            "METADATA": f"Name: {name}\nVersion: 1.0\n",
            "top_level.txt": name,
            "INSTALLER": installer,
        } | ({"direct_url.json": json.dumps(origin)} if origin else {})
        for file_name, text in metadata.items():
            bench.write_file(f"site/{name}-1.0.dist-info/{file_name}", text)
        monkeypatch.syspath_prepend(site)
        monkeypatch.syspath_prepend(bench.directory / source_directory)
        user_code._map_packages_to_distributions.cache_clear()
        return importlib.import_module(name)

    return install_package


@pytest.mark.long
def test_editable_classes_load_without_their_source(bench, train, install):
    origin = {"url": "file:///source", "dir_info": {"editable": True}}
    bench.write_file("source/bundled_layers.py", LAYERS)
    install("bundled_networks", NETWORK, editable=True, origin=origin)
    install("bundled_learners", LEARNER, editable=True, origin=origin)
    bench.write_file("conf/model/net.yaml", "_target_: bundled_networks.Net\n")
    bench.write_file("conf/model/learner/own.yaml", "_target_: bundled_learners.Learner\n")
    runs = [
        fitpath.run(["model=net", *TRAINING]),
        fitpath.run("model=adaboost model/learner=own model.n_estimators=2 validation=holdout"),
    ]
    for directory in ("source", "site"):
        shutil.rmtree(bench.directory / directory)

    script = bench.write_file("load.py", LOAD_SCRIPT)
    output = bench.run(script, *(run.run_id for run in runs), program="python").stdout
    expected = [run.result.model.predict(np.array([[0.25]]))[0] for run in runs]
    assert [float(line) for line in output.split()] == pytest.approx(expected, rel=1e-12)
    requirements = "".join(path.read_text() for path in bench.directory.rglob("requirements.txt"))
    assert "tqdm==" in requirements and "bundled" not in requirements


@pytest.mark.parametrize(
    ("name", "options", "is_pinned"),
    [
        ("from_index", {}, True),
        ("from_directory", {"origin": {"url": "file:///source", "dir_info": {}}}, False),
        (
            "from_conda",
            {"origin": {"url": "file:///b", "dir_info": {}}, "installer": "conda"},
            True,
        ),
        ("shadowed", {"editable": True}, False),
    ],
)
def test_only_what_an_index_can_restore_is_pinned(install, name, options, is_pinned):
    package = install(name, "class Net: pass", **options)
    dependencies = user_code.find_dependencies((package.Net,))
    assert dependencies.requirements == ((name,) if is_pinned else ())
    assert [path.name for path in dependencies.source_paths] == ([] if is_pinned else [name])


def test_a_class_of_main_is_refused_before_a_run_starts(bench, train, monkeypatch):
    def initialize(self, n_inputs, n_outputs):
        torch.nn.Linear.__init__(self, n_inputs, n_outputs)

    cls = type("Net", (torch.nn.Linear,), {"__module__": "__main__", "__init__": initialize})
    monkeypatch.setattr(sys.modules["__main__"], "Net", cls, raising=False)
    bench.write_file("conf/model/net.yaml", "_target_: __main__.Net\n")
    with pytest.raises(fitpath.InputError, match="Net is defined in __main__"):
        train("model=net", *TRAINING)
    assert not bench.search_runs()
