"""The saved model as an MLflow pyfunc: its weights, and the code that applies them."""

import platform
import shutil
from functools import cache
from hashlib import sha256
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from fitpath import inference
from fitpath.tracking.filesystem import report_write_errors
from fitpath.tracking.record import ModelMetadata, RunMetadata
from fitpath.tracking.store import TrackingStore
from fitpath.tracking.user_code import find_dependencies

if TYPE_CHECKING:
    from mlflow.entities import Run
    from mlflow.models import ModelSignature

    from fitpath.inference.predictor import Predictor

WEIGHTS_DIRECTORY, CODE_DIRECTORY = "data", "code"  # within the model's directory
_CONDA_FILE, _VIRTUALENV_FILE = "conda.yaml", "python_env.yaml"
_MODEL_NAME = "model"  # `runs:/RUN_ID/model` finds a logged model by this name
_MAX_PARAM_LENGTH = 6000
_OUTPUT_TYPES = {bool: "boolean", int: "long", float: "double"}


def write_model(predictor: Predictor, directory: Path) -> ModelMetadata:
    """Writes every file of the model to `directory` except MLmodel, which `log_model` adds."""
    predictor.save(directory / WEIGHTS_DIRECTORY)
    code_directory = directory / CODE_DIRECTORY
    package, sources = collect_bundled_sources(Path(inference.__file__).parent)
    for relative_path, source in sources.items():
        path = code_directory / package / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source)
    dependencies = find_dependencies(predictor.custom_classes)
    for path in dependencies.source_paths:
        if path.is_dir():
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(path, code_directory / path.name, ignore=ignore, dirs_exist_ok=True)
        else:
            shutil.copy(path, code_directory)
    requirements = tuple(dict.fromkeys(predictor.requirements + dependencies.requirements))
    for name, text in _build_environment_files(requirements).items():
        (directory / name).write_text(text)
    output_type = type(predictor.classes[0]) if predictor.classes else float
    return ModelMetadata(
        loader_module=f"{package}.pyfunc",
        input_names=[column.name for column in predictor.columns],
        output_type=_OUTPUT_TYPES.get(output_type, "string"),
    )


def log_model(store: TrackingStore, run: Run, metadata: RunMetadata, directory: Path) -> str | None:
    """Logs `directory` as the model of `run`, and returns its id; None if the run has no model."""
    from mlflow.entities import LoggedModelOutput
    from mlflow.models import Model
    from mlflow.pyfunc import add_to_model

    if metadata.model is None:
        return None
    client, run_id, experiment_id = store.client, run.info.run_id, run.info.experiment_id
    params = {key: value[:_MAX_PARAM_LENGTH] for key, value in metadata.params.items()}
    # An interrupted upload may have created it.
    query = f"source_run_id = '{run_id}' AND name = '{_MODEL_NAME}'"
    logged_model = next(iter(client.search_logged_models([experiment_id], query)), None)
    if logged_model is None:
        # The Models page shows the source's name, as "Logged from", beside the model's.
        tags = {"mlflow.source.name": metadata.name, "mlflow.source.type": "UNKNOWN"}
        logged_model = client.create_logged_model(experiment_id, _MODEL_NAME, run_id, tags, params)
    model_id: str = logged_model.model_id
    model = Model(
        artifact_path=logged_model.artifact_location,
        run_id=run_id,
        model_id=model_id,
        model_uuid=model_id,
        signature=_build_signature(metadata.model),
        metadata={"input_columns": metadata.model.input_names},
    )
    flavor_paths = (WEIGHTS_DIRECTORY, CODE_DIRECTORY, _CONDA_FILE, _VIRTUALENV_FILE)
    add_to_model(model, metadata.model.loader_module, *flavor_paths)  # type: ignore[no-untyped-call]
    with report_write_errors(directory, "the model's directory"):
        model.save(directory / "MLmodel")
    client.log_model_artifacts(model_id, str(directory))
    if model_id not in get_model_ids(run):
        client.log_outputs(run_id, [LoggedModelOutput(model_id, step=0)])
    client.finalize_logged_model(model_id, "READY")
    return model_id


def get_model_ids(run: Run) -> list[str]:
    """The ids of the logged models that are outputs of `run`."""
    return [output.model_id for output in run.outputs.model_outputs] if run.outputs else []


@cache
def collect_bundled_sources(package_directory: Path) -> tuple[str, dict[str, bytes]]:
    """The name under which a package is bundled, and its sources by relative path.

    The name holds a digest of the sources, so that models of several releases load in one process.
    """
    sources = {
        path.relative_to(package_directory).as_posix(): path.read_bytes()
        for path in sorted(package_directory.rglob("*.py"))
    }
    digest = sha256(repr(sources).encode()).hexdigest()
    return f"fitpath_models_{digest[:12]}", sources


def _build_signature(metadata: ModelMetadata) -> ModelSignature:
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

    # There is no input schema, and the model validates its own input. MLflow's `double` rejects
    # integers and text, and it enforces `any` cell by cell, at 25 times the cost of a prediction.
    return ModelSignature(
        outputs=Schema([ColSpec(metadata.output_type, "prediction")]),
        params=ParamSchema([ParamSpec(name, "boolean", False) for name in ("details", "explain")]),
    )


@cache
def _build_environment_files(requirements: tuple[str, ...]) -> dict[str, str]:
    """The files by name, in MLflow's formats. MLflow takes seconds to infer the requirements."""
    pins = [pin for name in ("mlflow", *requirements) if (pin := _pin_requirement(name))]
    python = platform.python_version()
    conda = {
        "name": "model",
        "channels": ["conda-forge"],
        "dependencies": [f"python={python}", "pip", {"pip": pins}],
    }
    virtualenv = {
        "python": python,
        "build_dependencies": ["pip"],
        "dependencies": ["-r requirements.txt"],
    }
    return {
        "requirements.txt": "".join(f"{pin}\n" for pin in pins),
        _CONDA_FILE: yaml.dump(conda),
        _VIRTUALENV_FILE: yaml.dump(virtualenv),
    }


def _pin_requirement(name: str) -> str:
    try:
        return f"{name}=={version(name).partition('+')[0]}"  # without a local label such as +cpu
    except PackageNotFoundError:
        return ""
