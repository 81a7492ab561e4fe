"""Run names, such as `ridge for price on houses, degree=2 lam=0.1`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from omegaconf import OmegaConf

from fitpath.config.overrides import format_label
from fitpath.config.schema import Config, flatten_config, validate_section
from fitpath.reading.location import get_file_name
from fitpath.settings.defaults import list_options, read_packaged_config
from fitpath.tracking.secrets import redact

RUN_SECTIONS = ("data", "model", "training", "validation")

_MAX_NAME_LENGTH = 250  # the length of MLflow's column
# A name shows these before its list of keys.
_SUBJECT_KEYS = ("model", "model.name", "data", "data.name", "data.target")


def format_run_name(params: Mapping[str, Any], labels: Mapping[str, str], kind: str = "") -> str:
    """The model, target and data in `params` (where present), then `labels` as key=value.

    `kind`, such as "sweep of model.lam", follows the model's name.
    """
    path = params.get("data.path")
    data_name = Path(get_file_name(path)).stem if path else params.get("data.name")
    subject = {
        "": labels.get("model") or params.get("model.name"),
        " ": kind,
        " for ": params.get("data.target"),
        " on ": labels.get("data") or data_name,
    }
    name = "".join(f"{joiner}{part}" for joiner, part in subject.items() if part).strip()
    keys = [key for key in labels if key not in _SUBJECT_KEYS]
    short_keys = [key.removesuffix("._target_").rpartition(".")[2] for key in keys]
    pairs = [
        # Several sections have a seed.
        f"{key if short_keys.count(short) > 1 or short == 'seed' else short}="
        f"{redact(labels[key], key)}"
        for key, short in zip(keys, short_keys, strict=True)
    ]
    return ", ".join(filter(None, [name, " ".join(pairs)]))[:_MAX_NAME_LENGTH]


def label_changed_params(params: Mapping[str, Any]) -> dict[str, str]:
    """The labels of those `params` that differ from the packaged options that they name."""
    defaults = _read_default_params(params)
    return {
        key.removesuffix(".name") if key.count(".") == 1 else key: _format_param(key, value)
        for key, value in params.items()
        if key not in (*_SUBJECT_KEYS, "data.path", *(f"{s}._target_" for s in RUN_SECTIONS))
        and value != defaults.get(key)
    }


def _format_param(key: str, value: Any) -> str:
    if key.endswith("._target_"):
        return str(value).rpartition(".")[2]
    return get_file_name(value) if key == "data.test_path" else format_label(value)


def _read_default_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """Only the packaged configs count, so that an edit of a user's file shows in the name."""
    primary = read_packaged_config("config")
    default_options = {
        section: entry[section]
        for entry in primary["defaults"]
        for section in RUN_SECTIONS
        if isinstance(entry, dict) and section in entry
    }
    layers = [{key: value for key, value in primary.items() if key not in ("defaults", "hydra")}]
    for section in RUN_SECTIONS:
        if (option := params.get(f"{section}.name")) not in list_options(section):
            option = "table" if section == "data" else default_options[section]
        content = read_packaged_config(f"{section}/{option}")
        layers.append(content if section in content else {section: content})
    # Merged directly, as composing with Hydra would add 0.1 s to every run.
    config = cast("Config", OmegaConf.to_container(OmegaConf.merge(*layers), resolve=True))
    sections = {section: validate_section(section, config[section]) for section in RUN_SECTIONS}
    default_names = {f"{section}.name": option for section, option in default_options.items()}
    return dict(flatten_config(sections)) | default_names
