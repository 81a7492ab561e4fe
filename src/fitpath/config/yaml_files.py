"""Loads YAML configs for Hydra, with an option's packaged defaults and a check of unquoted text."""

from pathlib import Path
from typing import Any, cast, get_args, get_origin

import yaml
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.errors import ConfigCompositionException
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf

from fitpath.config.key_types import get_key_type, get_mapping_value_type
from fitpath.config.schema import SECTIONS
from fitpath.settings.defaults import PACKAGED_CONFIG_DIRECTORY, read_packaged_config


class YamlConfigSource(FileConfigSource):
    """Hydra's file source, for the directories that fitpath puts on the search path."""

    @staticmethod
    def scheme() -> str:
        return "fitpath"

    def load_config(self, config_path: str) -> ConfigResult:
        result = super().load_config(config_path)
        if not isinstance(result.config, DictConfig):
            return result
        file_name = self._normalize_file_name(config_path)
        file = Path(self.path, file_name)
        group = config_path.rpartition("/")[0]
        package = (result.header["package"] or group.replace("/", ".")).removeprefix("_global_")
        document = yaml.compose(
            file.read_text(encoding="utf-8"), getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        )
        _check_node(file, package.lstrip("."), document, OmegaConf.to_container(result.config))
        if group in SECTIONS and (PACKAGED_CONFIG_DIRECTORY / file_name).is_file():
            _inherit_packaged_keys(result, group, file.stem, is_global=not package)
        return result


def _inherit_packaged_keys(result: ConfigResult, group: str, option: str, is_global: bool) -> None:
    """Fills in the keys that a file omits, from the packaged option of the same name."""
    content = cast("dict[str, Any]", OmegaConf.to_container(result.config))
    node = (content.get(group) or {}) if is_global else content
    packaged = read_packaged_config(f"{group}/{option}")
    packaged_node = {"name": option} | packaged.get(group, packaged)
    # Such a file describes another model or other data, whatever its file name.
    if (
        any(isinstance(entry, str) and entry != "_self_" for entry in content.get("defaults", []))
        or any(node[key] != packaged_node.get(key) for key in node.keys() & {"name", "_target_"})
        or ("path" in node and "path" not in packaged_node)
    ):
        return
    merged = packaged_node | node
    if is_global or group in packaged:  # as in data/sine.yaml, which also sets a top-level key
        top_level = (packaged if group in packaged else {}) | (content if is_global else {})
        merged = top_level | {group: merged}
        result.header["package"] = "_global_"
    result.config = OmegaConf.create(merged)


def _check_node(file: Path, key: str, node: yaml.Node | None, value: Any) -> None:
    """Compares the parsed `value` of each text-typed key with the text of its YAML `node`."""
    key_type = list[list[str]] if key == "model.interactions" else get_key_type(key)
    if isinstance(node, yaml.MappingNode) and (value_type := get_mapping_value_type(key)):
        key_type = dict[str, list[str] if value_type is Any else value_type]  # type: ignore[misc]
    if key_type is not None:
        _check_text(file, key, key_type, node, value)
    elif isinstance(node, yaml.MappingNode):
        for name, child in node.value:
            if name.value in value:
                _check_node(file, f"{key}.{name.value}".lstrip("."), child, value[name.value])


def _check_text(file: Path, key: str, key_type: Any, node: yaml.Node | None, value: Any) -> None:
    if isinstance(node, yaml.SequenceNode) and get_origin(key_type) is list:
        for child, item in zip(node.value, value, strict=False):
            _check_text(file, key, get_args(key_type)[0], child, item)
    elif isinstance(node, yaml.MappingNode) and get_origin(key_type) is dict:
        for (name_node, child), (name, item) in zip(node.value, value.items(), strict=False):
            _check_text(file, key, str, name_node, name)
            _check_text(file, key, get_args(key_type)[1], child, item)
    elif isinstance(node, yaml.ScalarNode) and key_type is str and not isinstance(value, str):
        text = node.value
        if text and text.lower() != str(value).lower():
            raise ConfigCompositionException(
                f"'{file}', line {node.start_mark.line + 1}: {key} takes text, but YAML reads "
                f"{text} as {value}. Put it in quotes: '{text}'."
            )
